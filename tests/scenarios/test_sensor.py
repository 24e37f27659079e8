"""The sensor finalizes what was handed over, and only reads anyone else's application."""

import pendulum
import pytest

from airflow_spark_lifecycle import SparkInfrastructureError, SparkJobError
from airflow_spark_lifecycle.compat import AirflowSensorTimeout, AirflowSkipException
from airflow_spark_lifecycle.kube.resources import finalizers_of, is_deleting
from airflow_spark_lifecycle.model import metadata_keys
from tests.scenarios.jobs import Job, kubeflow
from tests.support.scenes import handed_over
from tests.support.waiting import eventually

only_kubeflow = pytest.mark.backends("kubeflow")


def foreign(world, job=None):
    world.create(world.resource, kubeflow.manifest(world, job or Job()))
    return world.running_driver()


def test_finalizes_a_hand_over(world, task, sensor):
    name = handed_over(task)
    world.exit(world.running_driver(), 0)
    world.delete(world.ended_driver())

    assert sensor(name).start().result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@only_kubeflow
def test_a_retry_still_knows_the_failure_of_a_hand_over(world, task, sensor):
    waiting = sensor(handed_over(task), retries=1, attach_log=True)
    first = waiting.start()
    world.exit(world.running_driver(), 3)

    assert isinstance(first.error(), SparkJobError)
    assert "driver exits with 3" in waiting.log
    world.assert_nothing_left(drivers=1)
    assert waiting.start().error().outcome["exit_code"] == 3
    waiting.clear()
    assert waiting.start().error().outcome["exit_code"] == 3


@only_kubeflow
@pytest.mark.modes("blocking")
def test_reschedule_mode(world, task, sensor):
    waiting = sensor(handed_over(task), mode="reschedule", attach_log=True)
    driver = world.running_driver()

    assert type(waiting.start().error()).__name__ == "AirflowRescheduleException"
    world.exit(driver, 0)
    world.ended_driver()
    assert waiting.start().result()["state"] == "succeeded"
    assert "driver exits with 0" in waiting.log
    world.assert_nothing_left(drivers=1)


@only_kubeflow
@pytest.mark.parametrize("mode", ["poke", "reschedule"])
def test_timeout_stops_a_hand_over(world, task, sensor, mode):
    waiting = sensor(handed_over(task), timeout=1, mode=mode, soft_fail=mode == "reschedule")
    waiting.first_reschedule_date = pendulum.now().subtract(minutes=1)
    world.running_driver()

    assert isinstance(waiting.start().error(), AirflowSensorTimeout if mode == "poke" else AirflowSkipException)
    world.assert_nothing_left(drivers=1)


@only_kubeflow
def test_clearing_leaves_a_hand_over_and_failing_stops_it(world, task, sensor):
    waiting = sensor(handed_over(task))
    for state in ("cleared", "failed"):
        assert not is_deleting(world.reread(world.running_driver()))
        waiting.log.lines.clear()
        run = waiting.start()
        run.until_logged("is running")
        run.kill(state)

    world.assert_nothing_left(drivers=1)


@only_kubeflow
@pytest.mark.tiers("sandbox", "node")
def test_needs_only_to_read_anyone_elses_application(world, sensor):
    rules = [{"apiGroups": ["", world.resource.group], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
    reader = world.connection("reader", world.tier.add_account(world.namespace, "reader", rules))
    driver = foreign(world)
    waiting = sensor(world.name, kubernetes_conn_id=reader)
    waiting.triggerer_connection = reader
    killed = waiting.start()
    killed.until_logged("is running")
    killed.kill("failed")
    run = waiting.start()
    world.exit(driver, 0)

    assert run.result()["state"] == "succeeded"
    assert metadata_keys.PREFIX not in str(world.applications.versions + world.pods.versions)
    assert not is_deleting(world.reread(driver))


@only_kubeflow
def test_holds_anyone_elses_driver_when_asked(world, sensor):
    driver = foreign(world, Job(faults={"lag-seconds": 2}))
    run = sensor(world.name, hold_driver=True).start()
    world.driver(holds=lambda pod: metadata_keys.DRIVER_FINALIZER in finalizers_of(pod))
    world.exit(driver, 0)
    world.delete(world.ended_driver())

    assert run.result()["state"] == "succeeded"
    eventually(lambda: world.reread(driver) is None)
    assert not is_deleting(world.application(kubeflow.says_completed))


@only_kubeflow
def test_stops_anyone_elses_job_when_asked(world, sensor):
    foreign(world)
    run = sensor(world.name, stop_on_kill=True).start()
    run.until_logged("is running")
    run.kill("failed")

    world.assert_nothing_left(drivers=1)


def killed_while_waiting(sensor_task):
    run = sensor_task.start()
    run.until_logged("is running")
    run.kill("failed")


@only_kubeflow
def test_a_killed_sensor_leaves_alone_the_job_that_another_task_waits_for(world, task, sensor):
    owner = task().start()
    driver = world.running_driver()

    killed_while_waiting(sensor(world.application()["metadata"]["name"], stop_on_kill=True))

    assert not is_deleting(world.reread(world.application()))
    world.exit(driver, 0)
    assert owner.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@only_kubeflow
@pytest.mark.parametrize("whose", ["another_dag", "another_airflow"])
def test_a_killed_sensor_leaves_alone_a_hand_over_from_elsewhere(world, task, sensor, monkeypatch, whose):
    with monkeypatch.context() as elsewhere:
        submitting = task(wait_for_completion=False)
        if whose == "another_dag":
            submitting.dag_id = "another"
        else:
            elsewhere.setenv("AIRFLOW__SPARK_LIFECYCLE__DEPLOYMENT_ID", "another")
        waiting = sensor(submitting.start().result()["metadata"]["name"])
    driver = world.running_driver()

    killed_while_waiting(waiting)

    assert not is_deleting(world.reread(world.application()))
    world.exit(driver, 0)
    assert waiting.start().result()["state"] == "succeeded"
    assert bool(world.reread(world.application())) == (whose == "another_airflow")


@only_kubeflow
def test_an_application_that_does_not_exist_is_lost(world, sensor):
    run = sensor("no-such").start()

    assert isinstance(run.error(), SparkInfrastructureError)
    assert (run.outcome["state"], run.outcome["cause"]) == ("lost", "application_not_found")


@only_kubeflow
@pytest.mark.modes("blocking")
def test_counts_the_attempts_of_an_application_that_has_gone_before_its_last_driver(world, task, sensor):
    run = task(Job(restarts=1)).start()
    world.exit(world.running_driver(), 3)
    last = world.running_driver(2)
    world.merge(last, {"metadata": {"finalizers": [*finalizers_of(last), "example.com/slow"]}})
    world.exit(last, 0)
    name = run.result()["metadata"]["name"]

    seen = sensor(name).start().result()
    world.merge(last, {"metadata": {"finalizers": []}})

    assert (seen["state"], seen["attempts"]) == ("succeeded", 2)
