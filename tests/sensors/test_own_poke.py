"""A sensor's subclass that overrides `poke`, on the sandbox."""

import threading

import pytest

from airflow_spark_lifecycle import SparkApplicationSensor, SparkJobError
from airflow_spark_lifecycle.compat import AirflowSensorTimeout, AirflowSkipException
from airflow_spark_lifecycle.kube.resources import is_deleting
from tests.scenarios.jobs import AT_ONCE, Job, kubeflow
from tests.support.tasks import Task


def handed_over(world, job):
    arguments = {"task_id": "job", "kubernetes_conn_id": world.connections["worker"], "wait_for_completion": False}
    return Task(world, lambda: kubeflow.operator(world, job, **arguments)).start().result()["metadata"]["name"]


def sensor(world, name, poke, *, retries=0, **arguments):
    """`poke` is given a function that calls ours."""

    class Checking(SparkApplicationSensor):
        def poke(self, context):
            return poke(lambda: super(Checking, self).poke(context))

    defaults = {"task_id": "sensor", "kubernetes_conn_id": world.connections["worker"], "poke_interval": 0.1}
    return Task(world, lambda: Checking(application_name=name, **{**defaults, **arguments}), retries=retries)


@pytest.mark.parametrize("arguments", [{}, {"deferrable": True}, {"mode": "reschedule"}], ids=str)
def test_the_application_stays_until_the_added_check_passes(world, arguments):
    seen = []

    def poke(ours):
        if ours():
            seen.append(bool(world.reread(world.application())))
        return len(seen) == 2

    waiting = sensor(world, handed_over(world, Job(AT_ONCE)), poke, **arguments)
    run = waiting.start()
    while "mode" in arguments and len(seen) < 2:
        run.join()
        if len(seen) < 2:
            assert type(run.error()).__name__ == "AirflowRescheduleException"
            run = waiting.start()
    run.result()

    assert seen == [True, True]
    assert run.outcome["state"] == "succeeded"
    assert ("is not deferred" in waiting.log) == ("deferrable" in arguments)
    world.assert_nothing_left(drivers=1)


@pytest.mark.parametrize(("soft_fail", "expected"), [(False, AirflowSensorTimeout), (True, AirflowSkipException)])
def test_a_check_that_never_passes_times_out_although_the_job_succeeded(world, soft_fail, expected):
    name = handed_over(world, Job(AT_ONCE))
    world.application(kubeflow.says_completed)

    run = sensor(world, name, lambda ours: ours() and False, timeout=0, soft_fail=soft_fail).start()

    assert isinstance(run.error(), expected)
    world.assert_nothing_left(drivers=1)


def test_a_check_that_raises_leaves_the_job_to_a_retry_and_then_stops_it(world):
    def poke(ours):
        raise OSError("The disk is full.")

    waiting, driver = sensor(world, handed_over(world, Job()), poke, retries=1), world.running_driver()

    assert isinstance(waiting.start().error(), OSError)
    assert not is_deleting(world.reread(driver))
    assert isinstance(waiting.start().error(), OSError)
    world.assert_nothing_left(drivers=1)


def test_the_jobs_failure_is_the_sensors(world):
    run = sensor(world, handed_over(world, Job("exit 3")), lambda ours: ours()).start()

    assert isinstance(run.error(), SparkJobError)
    world.assert_nothing_left(drivers=1)


def test_a_poke_that_never_calls_ours_cleans_up_only_a_job_that_has_ended(world):
    name, driver = handed_over(world, Job()), world.running_driver()

    early = sensor(world, name, lambda ours: True)
    early.start().result()
    assert "is still running" in early.log
    assert not is_deleting(world.reread(driver))

    world.exit(driver, 0)
    world.application(kubeflow.says_completed)
    sensor(world, name, lambda ours: True).start().result()
    world.assert_nothing_left(drivers=1)


def test_a_kill_between_two_pokes_stops_the_job_at_once(world):
    has_poked, may_go_on = threading.Event(), threading.Event()

    def poke(ours):
        result = ours()
        has_poked.set()
        may_go_on.wait()
        return result

    name, _ = handed_over(world, Job()), world.running_driver()
    run = sensor(world, name, poke).start()
    try:
        assert has_poked.wait(60)
        run.task.state = "failed"
        run.operator.on_kill()
        world.assert_nothing_left(drivers=1)
    finally:
        may_go_on.set()
    assert run.error()


def test_arguments_that_only_a_poke_would_use(world):
    arguments = {"kubernetes_conn_id": world.connections["worker"], "silent_fail": True, "poke_interval": 5}
    waiting = Task(
        world, lambda: SparkApplicationSensor(task_id="sensor", driver_labels={"a": "b"}, never_fail=True, **arguments)
    )

    assert isinstance(waiting.start().error(), AirflowSkipException)
    assert "silent_fail has no effect" in waiting.log
    assert "poke_interval has no effect" in waiting.log
