"""A triggerer stalls until a second has taken over. When it thaws, it cancels its triggers, some with `on_kill`."""

import signal

import pytest

from tests.system.live.task import messages

pytestmark = pytest.mark.task(deferrable=True)


def freeze_and_start_another(airflow):
    (name,) = airflow.triggerers
    airflow.freeze(name)
    airflow.start_triggerer()


def thaw(airflow):
    airflow.signal(airflow.triggerers[0], signal.SIGCONT)


def let_the_thawed_one_act(task):
    """Gives its log, whose last lines Airflow may drop. So we also see it through two more heartbeats."""
    path = min(task.log_files("attempt=1.log.trigger.*"), key=lambda path: int(path.name.split(".")[-2]))
    log = task.airflow.until(lambda: messages(path), lambda log: "on_kill" in log or "fired event" in log)
    task.airflow.await_heartbeats(int(path.name.split(".")[-2]), 2)
    return log


def test_the_job_lives(task):
    driver = task.waits()
    task.together(freeze_and_start_another)
    task.is_followed_by(triggerers=2)
    task.together(thaw)
    assert "reassigned" in let_the_thawed_one_act(task)
    task.assert_job_lives(driver)
    task.world.exit(driver)
    task.assert_ends("success")


def test_the_job_of_a_later_try_lives(task):
    task.waits()
    task.together(freeze_and_start_another)
    task.clear()
    driver = task.waits(driver=2, try_number=2)
    task.together(thaw)
    let_the_thawed_one_act(task)
    task.assert_job_lives(driver)
    task.world.exit(driver)
    task.assert_ends("success", tries=2, drivers=2)


def test_a_task_that_succeeded_meanwhile_stays_so(task):
    driver = task.waits()
    task.together(freeze_and_start_another)
    task.world.exit(driver)
    task.assert_ends("success")
    task.together(thaw)
    let_the_thawed_one_act(task)
    task.assert_ends("success")
