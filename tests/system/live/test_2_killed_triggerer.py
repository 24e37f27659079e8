"""The only triggerer is killed. For a while there is none, and then a new one starts."""

import json
from datetime import datetime

import pytest

from tests.support.world import driver_state
from tests.system.live import logs
from tests.system.live.task import messages

pytestmark = pytest.mark.task(deferrable=True)

TIME_LIMIT_SECONDS = 60
LINES = 5_250
LINES_BETWEEN_SAVES = 500


def kill_the_triggerer(airflow):
    (name,) = airflow.triggerers
    airflow.kill(name)


def start_another(airflow):
    airflow.start_triggerer()


@pytest.mark.any_airflow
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
    report = task.xcom("report")
    assert (report["attempts"], ["core_seconds" in gap["figures"] for gap in report["gaps"]]) == (1, [True])


def test_a_task_cleared_meanwhile_replaces_its_job(task):
    task.waits()
    task.together(kill_the_triggerer)
    task.clear()
    task.reaches("deferred", try_number=2)
    task.together(start_another)
    task.world.exit(task.waits(driver=2, try_number=2))
    task.assert_ends("success", tries=2, drivers=2)


@pytest.mark.any_airflow
def test_the_job_of_a_task_marked_failed_meanwhile_goes(task):
    """No code of the task runs again. The other scenarios' jobs are in the same namespace, and must be left alone."""
    task.waits()
    task.together(kill_the_triggerer)
    task.mark("failed")
    task.assert_ends("failed")
    task.together(start_another)


@pytest.mark.any_airflow
@pytest.mark.task(pauses=True)
def test_the_job_of_a_task_marked_failed_before_its_trigger_started_goes(task):
    task.pauses()
    task.together(kill_the_triggerer)
    task.unpause()
    task.reaches("deferred")
    task.mark("failed")
    task.assert_ends("failed")
    assert not task.log_files("*.trigger.*")
    task.together(start_another)


@pytest.mark.task(driver={"first_words": logs.numbered(LINES)})
def test_the_successor_goes_on_with_the_log(task):
    driver = task.waits()
    (first, _) = task.first_try_logs()
    task.airflow.until(lambda: len(logs.numbers(first)), lambda shown: shown > 3 * LINES_BETWEEN_SAVES)
    task.together(kill_the_triggerer)
    task.together(start_another)
    (_, *later) = task.airflow.until(task.first_try_logs, lambda paths: len(paths) == 3 and logs.numbers(paths[1]))
    task.world.exit(driver)
    task.assert_ends("success")

    before, after = logs.numbers(first), logs.numbers(*later)
    assert before == list(range(1, before[-1] + 1))
    assert after == list(range(after[0], LINES + 1))
    # The kill may have come while a position was being saved.
    assert 0 <= before[-1] + 1 - after[0] < 2 * LINES_BETWEEN_SAVES
    assert "may repeat" in messages(later[0])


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
    assert "The time limit passed" in messages(last)
