"""All of Airflow is down, and then comes back."""

import psutil
import pytest

from airflow_spark_lifecycle.kube.resources import finalizers_of
from airflow_spark_lifecycle.model import metadata_keys

pytestmark = [pytest.mark.task(deferrable=True), pytest.mark.any_airflow]

TIME_LIMIT_SECONDS = 30


def go_down(airflow):
    """The scheduler's main process goes first, and alone. The rest of its family could keep a pipe to it open."""
    sweeper = airflow.until(lambda: airflow.sweepers("scheduler"))
    airflow.family("scheduler")[0].kill()
    try:
        airflow.until(lambda: [each for each in sweeper if is_alive(each)], lambda alive: not alive, seconds=60)
    finally:
        airflow.kill_all()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def come_back(airflow):
    airflow.start()


@pytest.mark.task(own_namespace=True)
def test_a_namespace_that_is_deleted_meanwhile_goes(task):
    driver = task.waits()
    task.together(go_down)
    task.delete_namespace()
    task.world.ended_driver()
    assert metadata_keys.DRIVER_FINALIZER in finalizers_of(task.world.reread(driver))
    task.together(come_back)
    task.assert_namespace_goes()
    assert task.ends() == "failed"
    assert len(task.world.drivers()) == 1


def test_a_job_in_another_namespace_lives(task):
    driver = task.waits()
    task.together(go_down)
    task.together(come_back)
    task.is_followed_by(triggerers=2)
    task.assert_job_lives(driver)
    task.world.exit(driver)
    task.assert_ends("success")


@pytest.mark.task(execution_timeout=TIME_LIMIT_SECONDS)
@pytest.mark.parametrize("backend", ["kubeflow", pytest.param("native", marks=pytest.mark.task(native=True))])
def test_a_job_ends_at_its_time_limit_meanwhile(task, backend):
    task.reaches("deferred")
    task.together(go_down)
    task.world.ended_driver()
    task.together(come_back)
    assert task.ends() == "failed"
    task.world.assert_nothing_left(drivers=1)


@pytest.mark.task(wait_for_completion=False, driver={"on_sigterm": 0})
def test_a_deleted_driver_that_exits_0_unseen_is_lost(task):
    task.reaches("success")
    driver = task.world.running_driver()
    task.together(go_down)
    task.world.delete(driver)
    task.world.ended_driver()
    task.forget_events(driver)
    task.together(come_back)
    sensor = task.sensor_in_another_dag()
    sensor.assert_ends("failed")
    assert sensor.xcom("outcome")["state"] == "lost"
