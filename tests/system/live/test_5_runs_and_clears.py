"""A retry adopts the job. A clear runs it again, and so does a new DAG run under an old id. Hand-overs, too."""

import re

import pytest

from tests.system.live.task import RUN_ID

pytestmark = pytest.mark.task(own_dag=True)


def fail_and_delete_the_run(task):
    """The triggerer learns of both at once."""
    path = f"/dags/{task.dag_id}/dagRuns/{RUN_ID}"
    with task.airflow.stalled(task.airflow.triggerers[-1]):
        task.airflow.request("PATCH", path, {"state": "failed"})
        task.airflow.request("DELETE", path)


def await_the_old_workers_exit(task):
    """Airflow would take it for the new run's first try, and fail that before it has done anything."""
    event = rf"Received executor event with state (success|failed) .*dag_id='{task.dag_id}'"
    task.airflow.until(lambda: re.search(event, task.airflow.console("scheduler")))


def clear_with_other_retries(task, retries):
    before = task.row()["max_tries"]
    task.airflow.edit_task(task.dag_id, task.task_id, retries=retries)
    task.clear(run_on_latest_version=True)
    assert task.row()["max_tries"] == before, "These scenarios are about a clear that max_tries doesn't show."


@pytest.mark.task(retries=1)
def test_a_deleted_runs_job_stops(task, mode):
    task.waits()
    task.awaits_quiet()
    fail_and_delete_the_run(task)
    task.world.assert_nothing_left(drivers=1)


@pytest.mark.parametrize(
    "tries",
    [
        pytest.param(1, marks=pytest.mark.task(deferrable=True), id="deferred"),
        # With no retry left, a worker that is told to end stops its job whatever the reason.
        pytest.param(2, marks=pytest.mark.task(retries=1), id="blocking"),
    ],
)
def test_a_new_run_under_the_old_id_runs_its_own_job(task, tries):
    task.waits()
    fail_and_delete_the_run(task)
    await_the_old_workers_exit(task)
    task.airflow.run_dag(task.dag_id, RUN_ID)
    for earlier in range(1, tries + 1):
        task.world.exit(task.world.running_driver(earlier + 1), 1)
    task.assert_ends("failed", tries=tries, drivers=tries + 1)
    assert task.xcom("outcome")["exit_code"] == 1


@pytest.mark.parametrize("retries", [pytest.param(each - 1, marks=pytest.mark.task(retries=each)) for each in (1, 3)])
def test_a_success_cleared_with_one_retry_less_runs_again(task, retries):
    task.world.exit(task.waits())
    task.assert_ends("success")
    clear_with_other_retries(task, retries)
    task.world.exit(task.waits(driver=2, try_number=2))
    task.assert_ends("success", tries=2, drivers=2)


@pytest.mark.task(retries=1, sibling={})
def test_a_clear_runs_again_although_retries_is_raised_before_the_next_try(task):
    """The sibling keeps the run from finishing, which would give it a new start date."""
    siblings_driver = task.sibling.waits()
    task.world.exit(task.waits())
    task.assert_ends("success")
    task.airflow.request("PATCH", f"/dags/{task.dag_id}", {"is_paused": True})
    clear_with_other_retries(task, 0)
    task.airflow.edit_task(task.dag_id, task.task_id, retries=1)
    task.airflow.request("PATCH", f"/dags/{task.dag_id}", {"is_paused": False})
    task.world.exit(task.waits(driver=2, try_number=2))
    task.assert_ends("success", tries=2, drivers=2)
    task.sibling.world.exit(siblings_driver)
    task.sibling.assert_ends("success")


@pytest.mark.task(retries=1, sibling={})
def test_a_retry_adopts_after_a_sibling_was_cleared(task):
    sibling = task.sibling
    driver = task.waits()
    sibling.world.exit(sibling.waits())
    sibling.assert_ends("success")
    sibling.clear()
    task.worker().kill()
    task.waits(try_number=2)
    task.assert_job_lives(driver)
    task.world.exit(driver)
    sibling.world.exit(sibling.waits(driver=2, try_number=2))
    task.assert_ends("success", tries=2)
    sibling.assert_ends("success", tries=2, drivers=2)


@pytest.mark.any_airflow
@pytest.mark.task(retries=3)
def test_a_retry_adopts_a_success_although_retries_is_lowered_before_it(task):
    driver, worker = task.waits(), task.worker()
    task.airflow.request("PATCH", f"/dags/{task.dag_id}", {"is_paused": True})
    worker.kill()
    task.world.exit(driver)
    task.world.application(task.world.jobs.says_completed)
    task.airflow.edit_task(task.dag_id, task.task_id, retries=2)
    task.airflow.request("PATCH", f"/dags/{task.dag_id}", {"is_paused": False})
    task.assert_ends("success", tries=2)


@pytest.mark.any_airflow
@pytest.mark.task(retries=1, wait_for_completion=False, lingers=True)
def test_the_retry_of_a_hand_over_submits_no_job_that_a_sensor_has_finished(task):
    task.logs_line("The worker lingers.")
    sensor = task.sensor_in_another_dag()
    task.world.exit(task.world.running_driver())
    sensor.assert_ends("success")
    task.worker().kill()
    task.assert_ends("success", tries=2)


@pytest.mark.task(sensor={"deferrable": True, "attach_log": True})
def test_a_cleared_sensor_stays_green(task):
    task.world.exit(task.waits())
    task.assert_ends("success")
    task.clear()
    task.assert_ends("success", tries=2)


@pytest.mark.task(wait_for_completion=False, random_name_suffix=False)
def test_a_handed_over_job_that_was_deleted_does_not_block_its_name(task):
    task.reaches("success")
    task.world.running_driver()
    task.world.delete(task.world.application())
    assert task.started(run_id="again").ends() == "success"
    task.world.exit(task.world.running_driver(2))
    task.sensor_in_another_dag().assert_ends("success", drivers=2)


@pytest.mark.task(wait_for_completion=False, driver={"on_sigterm": 0})
def test_a_deleted_driver_that_exits_0_fails_a_sensor_that_comes_after_its_events(task):
    task.reaches("success")
    task.world.delete(driver := task.world.running_driver())
    task.airflow.until(lambda: task.world.reread(driver), lambda pod: pod is None)
    task.forget_events(driver)
    sensor = task.sensor_in_another_dag()
    sensor.assert_ends("failed")
    assert sensor.xcom("outcome")["state"] == "failed"


@pytest.mark.any_airflow
@pytest.mark.task(wait_for_completion=False, own_namespace=True, sibling={"retries": 0})
def test_a_job_that_no_sensor_takes_runs_on_and_lets_its_namespace_go(task):
    """Once the sibling's job has gone, the sweeper has seen this task's end too."""
    task.reaches("success")
    driver = task.world.running_driver()
    task.sibling.waits()
    task.sibling.worker().kill()
    task.sibling.assert_ends("failed")
    task.assert_job_lives(driver)
    task.world.exit(driver)
    task.world.application(task.world.jobs.says_completed)
    task.delete_namespace()
    task.assert_namespace_goes()
