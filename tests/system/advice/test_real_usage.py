"""The report's amounts are the pods' own, on real Spark whose executors come and go."""

from pathlib import Path

import pytest

from airflow_spark_lifecycle import SparkNativeOperator
from airflow_spark_lifecycle.kube.resources import labels_of
from tests.support.requests import requested
from tests.support.tasks import Task
from tests.support.waiting import eventually
from tests.system.advice.conftest import CONF

DYNAMIC = {
    "spark.dynamicAllocation.enabled": True,
    "spark.dynamicAllocation.maxExecutors": 3,
    "spark.dynamicAllocation.executorIdleTimeout": "5s",
    "spark.task.maxFailures": 4,
    "spark.kubernetes.executor.request.cores": "200m",
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("mode", ["blocking", "deferred"])
def test_core_seconds_are_within_a_twentieth_of_the_pods_own_times(world, mode):
    def operator():
        return SparkNativeOperator(
            task_id="job",
            name=world.name,
            kubernetes_conn_id=world.connections["worker"],
            deferrable=mode == "deferred",
            application=Path(__file__).with_name("jobs") / "changing_executors.py",
            image=world.tier.spark_image,
            service_account="spark",
            conf=CONF | DYNAMIC,
        )

    def executors():
        return [pod for pod in world.pods.latest() if labels_of(pod)["spark-role"] == "executor"]

    task = Task(world, operator)
    run = task.start()
    world.evict(eventually(lambda: [pod for pod in executors() if pod["status"]["phase"] == "Running"][1:])[0])
    run.thread.join()
    run.result()
    eventually(lambda: world.pods.present, lambda present: not present)

    report, pods = task.xcoms["report"], world.pods.latest()
    print(report, requested(pods, "cpu"), requested(pods, "memory"), sep="\n")
    assert report["core_seconds"] == pytest.approx(requested(pods, "cpu"), rel=0.05)
    assert report["memory_gib_seconds"] == pytest.approx(requested(pods, "memory"), rel=0.05)
    assert (report["executors"]["started"], report["executors"]["lost"]) == (len(executors()), {"evicted": 1})
    assert (report["executors"]["peak"], report["gaps"]) == (3, [])
