"""A native submission, from reading the kubeconfig to a driver that may be scheduled."""

import time

import aiohttp  # noqa: F401  The client would import it during the submission.

from airflow_spark_lifecycle.backends.native.builder import DriverPodBuilder
from airflow_spark_lifecycle.backends.native.job import SparkJob
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.lifecycle.submit import adopt_or_submit
from airflow_spark_lifecycle.lifecycle.task_log import SILENT
from airflow_spark_lifecycle.sandbox.stand_in import client_for
from benchmarks.contenders.pipe import serve
from tests.support.stage import job_for


class Submitter:
    async def submit(self, kubeconfig, namespace, name, **spark_job):
        started = time.monotonic()
        client = client_for(kubeconfig)
        request = job_for(DriverPodBuilder(SparkJob(**spark_job)), namespace, name)
        await adopt_or_submit(Cluster(client), request, SILENT, lambda _: True, lambda _: None)
        await client.close()
        return time.monotonic() - started


if __name__ == "__main__":
    serve(Submitter())
