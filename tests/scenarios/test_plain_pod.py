"""A sensor for a pod that has none of Spark's labels, such as a driver in client mode."""

import pytest

from airflow_spark_lifecycle import SparkApplicationSensor
from airflow_spark_lifecycle.kube.resources import PODS
from tests.scenarios.jobs import Job
from tests.support.tasks import Task


@pytest.mark.backends("native")
def test_it_sees_the_exit(world, deferrable):
    spec = Job(pod={"restartPolicy": "Never"}).pod_template(world, "main")["spec"]
    pod = world.create(PODS, {"metadata": {"name": world.name}, "spec": spec})
    arguments = {"task_id": "sensor", "kubernetes_conn_id": world.connections["worker"], "deferrable": deferrable}
    run = Task(world, lambda: SparkApplicationSensor(driver_pod_name=world.name, attach_log=True, **arguments)).start()
    run.until_logged("driver is ready")

    world.exit(pod, 0)

    assert (run.result()["state"], run.outcome["driver_pod"]) == ("succeeded", world.name)
