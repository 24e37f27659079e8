"""The only triggerer is killed. For a while there is none, and then a new one starts."""

import json
from datetime import datetime

import pytest

from tests.support.world import driver_state

pytestmark = pytest.mark.task(deferrable=True)

TIME_LIMIT_SECONDS = 60


def kill_the_triggerer(airflow):
    (name,) = airflow.triggerers
    airflow.kill(name)


def start_another(airflow):
    airflow.start_triggerer()


def test_the_job_lives(task):
    driver = task.waits()
    task.together(kill_the_triggerer)
    task.together(start_another)
    task.is_followed_by(triggerers=2)
    task.assert_job_lives(driver)
    task.world.exit(driver)
    task.assert_ends("success")


@pytest.mark.parametrize(("code", "state"), [(0, "success"), (1, "failed")])
def test_a_driver_that_ends_and_is_deleted_meanwhile_keeps_its_result(task, code, state):
    driver = task.waits()
    task.together(kill_the_triggerer)
    task.world.exit(driver, code)
    task.world.delete(task.world.ended_driver())
    task.together(start_another)
    task.assert_ends(state)
    assert task.xcom("outcome")["exit_code"] == code


def test_a_task_cleared_meanwhile_replaces_its_job(task):
    task.waits()
    task.together(kill_the_triggerer)
    task.clear()
    task.reaches("deferred", try_number=2)
    task.together(start_another)
    task.world.exit(task.waits(driver=2, try_number=2))
    task.assert_ends("success", tries=2, drivers=2)


def test_the_sweeper_stops_the_job_of_a_task_marked_failed_meanwhile(task):
    """The other scenarios' jobs are in the same namespace, and it has to leave them alone."""
    driver = task.waits()
    task.together(kill_the_triggerer)
    task.mark("failed")
    task.assert_job_lives(driver)
    report = task.airflow.sweep()
    assert task.world.name in json.dumps(report)
    task.assert_ends("failed")
    task.together(start_another)


@pytest.mark.task(execution_timeout=TIME_LIMIT_SECONDS)
def test_execution_timeout_does_not_start_over(task):
    task.reaches("deferred")
    task.together(kill_the_triggerer)
    task.together(start_another)
    task.assert_ends("failed")
    assert task.xcom("outcome")["state"] == "timed_out"
    assert driver_state(task.world.drivers()[0])["terminated"]["exitCode"] == 143

    # By Airflow's own timestamps, the last trigger waited only for what was left of the limit.
    last = max(task.log_files("*.trigger.*"), key=lambda path: path.stat().st_mtime)
    entries = [json.loads(line) for line in last.read_text().splitlines()]
    (fired,) = [entry for entry in entries if entry["event"] == "Trigger fired event"]
    waited = datetime.fromisoformat(fired["timestamp"]) - datetime.fromisoformat(entries[0]["timestamp"])
    assert waited.total_seconds() < TIME_LIMIT_SECONDS
    assert "timed_out" in fired["result"]
