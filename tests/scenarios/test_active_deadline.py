"""A job with a time limit ends even while nothing of Airflow's runs. A paused trigger stands for that."""

from datetime import timedelta

import pytest

from airflow_spark_lifecycle import SparkApplicationOperator, SparkInfrastructureError
from airflow_spark_lifecycle.compat import AirflowTaskTimeout
from airflow_spark_lifecycle.kube.resources import labels_of
from airflow_spark_lifecycle.model import attempts
from tests.scenarios.jobs import AT_ONCE, LASTING_SIDECAR, Job, kubeflow
from tests.support.tasks import Task
from tests.support.waiting import eventually
from tests.support.world import driver_state

pytestmark = pytest.mark.modes("deferred")


@pytest.fixture
def short_limit(world, monkeypatch):
    """The driver has to start within it, which takes a busy node a while."""
    monkeypatch.setattr(attempts, "DEADLINE_MARGIN_SECONDS", 1)
    return timedelta(seconds=8 if world.tier.name == "sandbox" else 40)


def ended_by_the_kubelet(pod):
    return pod["status"].get("reason") == "DeadlineExceeded"


def test_the_kubelet_ends_it_and_exit_zero_is_no_success(world, task, short_limit):
    run = task(Job(on_sigterm=0, restarts=1), execution_timeout=short_limit).start(paused=True)
    world.running_driver()

    assert driver_state(world.driver(holds=ended_by_the_kubelet))["terminated"]["exitCode"] == 0
    run.resume()

    assert isinstance(run.error(), AirflowTaskTimeout)
    assert (run.outcome["state"], run.outcome["cause"]) == ("timed_out", "execution_timeout")
    world.assert_nothing_left(drivers=1)


@pytest.mark.backends("kubeflow", "native")
def test_a_success_stands_when_the_kubelet_ends_its_sidecar(world, task, short_limit):
    run = task(Job(AT_ONCE, sidecar=LASTING_SIDECAR), execution_timeout=short_limit).start(paused=True)
    world.driver(holds=ended_by_the_kubelet)
    run.resume()

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@pytest.mark.backends("kubeflow", "native")
def test_a_shorter_limit_of_the_users_own_stays(world, task):
    run = task(Job(on_sigterm=0, pod={"activeDeadlineSeconds": 4}), execution_timeout=timedelta(hours=1)).start()

    assert isinstance(run.error(), SparkInfrastructureError)
    assert (run.outcome["state"], run.outcome["cause"]) == ("timed_out", "deadline_exceeded")
    world.assert_nothing_left(drivers=1)


@pytest.mark.tiers("sandbox")
@pytest.mark.backends("kubeflow")
def test_a_driver_that_can_get_no_template_is_limited_when_it_is_first_seen(world, deferrable):
    manifest = kubeflow.manifest(world, Job())
    del manifest["spec"]["driver"]["template"]
    manifest["spec"].update(sparkVersion="latest", image="registry.invalid/spark")
    arguments = {"task_id": "job", "kubernetes_conn_id": world.connections["worker"], "deferrable": deferrable}
    limit = timedelta(hours=1)
    Task(world, lambda: SparkApplicationOperator(template_spec=manifest, execution_timeout=limit, **arguments)).start()

    driver = world.driver(holds=lambda pod: "activeDeadlineSeconds" in pod["spec"])

    assert 3600 < driver["spec"]["activeDeadlineSeconds"] < 3670


@pytest.mark.slow
@pytest.mark.tiers("node")
@pytest.mark.backends("native")
@pytest.mark.timeout(300)
def test_the_executors_of_a_real_driver_end_with_it(world, task, tmp_path):
    def executors():
        return [pod for pod in world.pods.present.values() if labels_of(pod).get("spark-role") == "executor"]

    script = tmp_path / "job.py"
    script.write_text("import time, pyspark\npyspark.SparkContext().parallelize([600], 1).foreach(time.sleep)\n")
    sizes = {"num_executors": 1, "executor_memory": "512m", "conf": {"spark.kubernetes.executor.request.cores": "10m"}}
    real = {"application": str(script), "image": world.tier.spark_image, "driver_pod_template": None, **sizes}
    run = task(execution_timeout=timedelta(hours=1), **real).start(paused=True)
    eventually(executors, lambda pods: any(pod["status"]["phase"] == "Running" for pod in pods))

    world.merge(world.driver(), {"spec": {"activeDeadlineSeconds": 1}})

    world.driver(holds=ended_by_the_kubelet)
    eventually(executors, lambda pods: all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in pods))
    run.resume()
    assert run.error().outcome["state"] == "timed_out"
    world.assert_nothing_left(drivers=1)
