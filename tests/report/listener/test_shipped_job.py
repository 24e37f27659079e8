"""A job with `spark_metrics` on the sandbox: real Spark loads the listener, and a refused Secret costs no job."""

import subprocess

import pytest

from airflow_spark_lifecycle import SparkNativeOperator
from airflow_spark_lifecycle.kube.resources import Ref, Resource
from airflow_spark_lifecycle.report.spark_metrics import read_metrics_line
from airflow_spark_lifecycle.sandbox import tools
from airflow_spark_lifecycle.sandbox.merge import merge
from airflow_spark_lifecycle.sandbox.node import spark_image
from airflow_spark_lifecycle.spark.log import is_metrics_line
from tests.backends.native.spark_submit import QUICK_START
from tests.scenarios.jobs import AT_ONCE, Job, kubeflow, native
from tests.support.scenes import account_without
from tests.support.tasks import Task

QUOTAS = Resource("v1", "resourcequotas", "ResourceQuota")
AUDIT = """
public class Audit extends org.apache.spark.scheduler.SparkListener {
    @Override public void onJobEnd(org.apache.spark.scheduler.SparkListenerJobEnd end) {
        System.out.println("Audit saw a job end.");
    }
}
"""
JOB = """
from pyspark import SparkContext

with SparkContext() as context:
    context.parallelize(range(3), 3).count()
"""


@pytest.mark.slow
def test_real_spark_runs_our_listener_and_the_jobs_own(world_of, tmp_path):
    world = world_of(native)
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "Audit.java").write_text(AUDIT)
    javac = [tools.java_home() / "bin" / "java", *QUICK_START.split(), "-m", "jdk.compiler/com.sun.tools.javac.Main"]
    jars = ":".join(map(str, (spark_image.home() / "jars").glob("*.jar")))
    subprocess.run([*javac, "-nowarn", "-proc:none", "-cp", jars, tmp_path / "Audit.java"], check=True)
    conf = {"spark.extraListeners": "Audit", "spark.driver.userClassPathFirst": True, "spark.ui.enabled": False}
    arguments = {
        "application": tmp_path / "job.py",
        "image": world.tier.spark_image,
        "driver_class_path": str(tmp_path),
        "conf": conf,
        "spark_metrics": True,
        "delete_on_termination": False,
        "kubernetes_conn_id": world.connections["worker"],
    }
    task = Task(world, lambda: SparkNativeOperator(task_id="job", name=world.name, **arguments))

    assert task.start().result()["state"] == "succeeded", task.log

    assert "Audit saw a job end." in task.log
    *_, last = filter(is_metrics_line, world.run(world._log(world.driver())).splitlines())
    assert read_metrics_line(last).to_json().items() >= {"final": True, "tasks": 3}.items()


def run_kubeflow(world, conn_id):
    arguments = {"task_id": "job", "kubernetes_conn_id": conn_id, "spark_metrics": True}
    task = Task(world, lambda: kubeflow.operator(world, Job(AT_ONCE), **arguments))
    assert task.start().result()["state"] == "succeeded", task.log
    return task


def test_a_manifest_with_no_files_of_its_own_gets_the_jar(world_of):
    world = world_of(kubeflow)

    task = run_kubeflow(world, world.connections["worker"])

    assert "runs without" not in task.log
    [container] = world.driver()["spec"]["containers"]
    assert "/opt/spark/shipped" in [mount["mountPath"] for mount in container["volumeMounts"]]
    world.assert_nothing_left(drivers=1)


@pytest.mark.parametrize("obstacle", ["cannot create resource", "exceeded quota"])
def test_a_manifest_runs_without_the_listener_where_a_secret_would_be_refused(world_of, obstacle):
    world = world_of(kubeflow)
    conn_id = world.connections["worker"]
    if obstacle == "exceeded quota":
        world.create(QUOTAS, {"metadata": {"name": "none"}, "spec": {"hard": {"secrets": "0"}}})
        status = {"status": {"hard": {"secrets": "0"}, "used": {"secrets": "0"}}}
        quota = world.run(world.client.get(QUOTAS, world.namespace, "none"))
        world.run(merge(world.client, Ref.to(QUOTAS, quota), status, "status"))
    else:
        conn_id = account_without(world, "worker", "create", "secrets")

    task = run_kubeflow(world, conn_id)

    [warning] = [line for line in task.log.lines if "runs without the listener for spark_metrics" in line]
    assert obstacle in warning
    assert "extraListeners" not in str(world.application())
