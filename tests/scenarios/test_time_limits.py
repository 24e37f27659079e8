"""Every wait has an end, and a start that can't succeed says why."""

from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import AirflowTaskTimeout

from airflow_spark_lifecycle import SparkInfrastructureError, SparkJobError
from airflow_spark_lifecycle.kube.resources import Resource
from airflow_spark_lifecycle.model import attempts, diagnosis
from tests.scenarios.jobs import AT_ONCE, Job
from tests.support.world import eventually

NO_SUCH_NODE = {"nodeSelector": {"example.com/pool": "none"}}
QUOTAS = Resource("v1", "resourcequotas", "ResourceQuota")


def test_execution_timeout(world, task):
    run = task(Job(on_sigterm=0), execution_timeout=timedelta(seconds=4), keep_on_failure=True).start()

    assert isinstance(run.error(), AirflowTaskTimeout)
    assert (run.outcome["state"], run.outcome["cause"]) == ("timed_out", "execution_timeout")
    eventually(world.leftovers, lambda left: not left)


@pytest.mark.modes("deferred")
@pytest.mark.backends("kubeflow")
def test_the_deadline_holds_when_no_trigger_runs(world, task):
    run = task(execution_timeout=timedelta(seconds=3)).start(paused=True)
    world.running_driver()
    assert run.deferral.timeout <= timedelta(seconds=63)

    with pytest.raises(AirflowTaskTimeout):
        run.task.build().resume_execution("__fail__", {"error": "Trigger timeout"}, run.context)
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("deferred")
def test_queue_time_has_its_own_limit_and_nothing_starts_afterwards(world, task):
    run = task(Job(pod=NO_SUCH_NODE), queue_timeout_seconds=3, keep_on_failure=True).start()

    assert "was not scheduled within 3 s (Unschedulable" in str(run.error())
    assert (run.outcome["state"], run.outcome["cause"]) == ("timed_out", "queue_timeout")
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("deferred")
@pytest.mark.backends("kubeflow", "native")
def test_time_behind_a_queues_gate_is_not_startup_time(world, task):
    gated = {"schedulingGates": [{"name": "example.com/queue"}]}
    run = task(Job(AT_ONCE, pod=gated), startup_timeout_seconds=4, queue_timeout_seconds=6).start()

    assert "example.com/queue" in str(run.error())
    assert run.outcome["cause"] == "queue_timeout"


@pytest.mark.tiers("sandbox")
@pytest.mark.needs("operator")
@pytest.mark.modes("deferred")
@pytest.mark.backends("kubeflow")
def test_no_operator_answers(world, task):
    run = task(Job(faults={"paused": "true"}), startup_timeout_seconds=2).start()

    assert "watches this namespace" in str(run.error())
    assert (run.outcome["state"], run.outcome["cause"]) == ("timed_out", "no_operator")
    world.assert_nothing_left(drivers=0)


MISSING_SECRET = {"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "no-such", "key": "key"}}}]}
MISSING_VOLUME = {
    "container": {"volumeMounts": [{"name": "settings", "mountPath": "/settings"}]},
    "pod": {"volumes": [{"name": "settings", "configMap": {"name": "no-such"}}]},
}


@pytest.mark.tiers("sandbox", "node")
@pytest.mark.modes("deferred")
@pytest.mark.backends("kubeflow")
@pytest.mark.parametrize(
    ("job", "cause", "evidence"),
    [
        pytest.param(Job(container={"image": "images.invalid/spark:1"}), "image_pull", "images.invalid", id="image"),
        pytest.param(Job(container={"image": "Spark::1"}), "image_pull", "InvalidImageName", id="image name"),
        pytest.param(Job(container=MISSING_SECRET), "missing_reference", '"no-such" not found', id="secret"),
        pytest.param(Job(**MISSING_VOLUME), "missing_reference", '"no-such" not found', id="volume"),
    ],
)
def test_a_start_that_cannot_succeed_fails_early(world, task, monkeypatch, job, cause, evidence):
    monkeypatch.setattr(diagnosis, "START_GRACE_SECONDS", 5 if world.tier.name == "sandbox" else 20)
    run = task(job).start()

    error = run.error()

    assert isinstance(error, SparkInfrastructureError)
    assert run.outcome["cause"] == cause
    assert evidence in str(error)
    assert "What to try" in str(error)
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("deferred")
@pytest.mark.backends("kubeflow", "native")
def test_a_failed_init_container_shows_its_log(world, task):
    init = {"name": "fetch", "image": world.tier.shell_image, "command": ["sh", "-c", "echo no such bucket; exit 2"]}
    run = task(Job(pod={"initContainers": [init]})).start()

    assert "Init container fetch exited with code 2" in str(run.error())
    assert "no such bucket" in run.task.log.lines
    world.assert_nothing_left(drivers=1)


@pytest.mark.tiers("sandbox", "node")
@pytest.mark.modes("blocking")
@pytest.mark.backends("kubeflow", "native")
def test_quota(world, task):
    world.create(QUOTAS, {"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}})
    eventually(lambda: world.run(world.client.get(QUOTAS, world.namespace, "none"))["status"].get("used"))
    run = task().start()

    assert "exceeded quota" in str(run.error())
    assert run.outcome["cause"] == "quota_exceeded"
    world.assert_nothing_left(drivers=0)


@pytest.mark.tiers("node")
@pytest.mark.modes("deferred")
@pytest.mark.backends("native")
def test_driver_out_of_memory(world, task):
    run = task(Job("echo 'driver is ready'; hoard=x; while :; do hoard=$hoard$hoard; done")).start()

    assert isinstance(run.error(), SparkJobError)
    assert (run.outcome["cause"], run.outcome["exit_code"]) == ("out_of_memory", 137)
    world.assert_nothing_left(drivers=1)


@pytest.mark.tiers("node")
@pytest.mark.alone
@pytest.mark.modes("deferred")
@pytest.mark.backends("kubeflow")
def test_lost_node_ends_the_try_and_no_second_driver_starts(world, task, monkeypatch):
    monkeypatch.setattr(attempts, "UNCONFIRMED_DELETION_SECONDS", 2)
    monkeypatch.setattr("airflow_spark_lifecycle.lifecycle.submit._CLEARING_SECONDS", 2)
    job = task(Job(pod={"terminationGracePeriodSeconds": 1}), retries=2)
    run = job.start()
    world.running_driver()

    with world.tier.node.frozen_kubelet():
        assert isinstance(run.error(), SparkInfrastructureError)
        assert (run.outcome["state"], run.outcome["cause"]) == ("lost", "node_lost")
        assert "won't go" in str(job.start().error())
        assert len(world.drivers()) == 1

    world.assert_nothing_left(drivers=1)
