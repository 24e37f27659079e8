"""A triggerer stalls until a second has taken over. When it thaws, Airflow calls `on_kill` on all its triggers."""

import signal

import pytest

pytestmark = pytest.mark.task(deferrable=True)


def freeze_and_start_another(airflow):
    (name,) = airflow.triggerers
    airflow.freeze(name)
    airflow.start_triggerer()


def thaw(airflow):
    airflow.signal(airflow.triggerers[0], signal.SIGCONT)


def test_the_job_lives(task):
    driver = task.waits()
    task.together(freeze_and_start_another)
    task.is_followed_by(triggerers=2)
    task.together(thaw)
    task.logs_line("The trigger was cancelled, but the task is deferred. The job goes on.")
    task.assert_job_lives(driver)
    task.world.exit(driver)
    task.assert_ends("success")


def test_the_job_of_a_later_try_lives(task):
    task.waits()
    task.together(freeze_and_start_another)
    task.clear()
    driver = task.waits(driver=2, try_number=2)
    task.together(thaw)
    task.logs_line("trigger completed")
    task.assert_job_lives(driver)
    task.world.exit(driver)
    task.assert_ends("success", tries=2, drivers=2)


def test_a_task_that_succeeded_meanwhile_stays_so(task):
    driver = task.waits()
    task.together(freeze_and_start_another)
    task.world.exit(driver)
    task.assert_ends("success")
    task.together(thaw)
    task.airflow.until(task.log, lambda log: log.count("trigger completed") == 2)
    task.assert_ends("success")
