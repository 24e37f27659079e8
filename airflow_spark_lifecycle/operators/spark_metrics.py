"""Adds the listener to a job that asks for `spark_metrics`, unless that could fail the job."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from airflow_spark_lifecycle.backends.builder import SparkApplicationBuilder
from airflow_spark_lifecycle.backends.native.builder import DriverPodBuilder
from airflow_spark_lifecycle.hooks.blocking import BlockingCluster
from airflow_spark_lifecycle.hooks.connection import ClusterAddress
from airflow_spark_lifecycle.kube.api_errors import KubeError
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.resources import SECRETS
from airflow_spark_lifecycle.operators.base import PreparedJob
from airflow_spark_lifecycle.report.listener import shipping
from airflow_spark_lifecycle.report.listener.shipping import CannotShip

_DRY_RUN_SECONDS = 20


def with_listener(job: PreparedJob, address: ClusterAddress, namespace: str) -> PreparedJob:
    """Raises `CannotShip`."""
    match job.builder:
        case DriverPodBuilder() as pod:
            return replace(job, builder=shipping.in_driver_pod(pod, namespace), spark_metrics=True)
        case SparkApplicationBuilder() as application:
            builder = shipping.in_manifest(application)
            if not application.secrets.files:
                BlockingCluster(address).call(lambda cluster: _try_a_secret(cluster, namespace)).run()
            return replace(job, builder=builder, spark_metrics=True)
    raise CannotShip("This backend can't ship files.")


async def _try_a_secret(cluster: Cluster, namespace: str) -> None:
    """The Secret is created after the application, too late to do without. A dry run asks RBAC, quotas and policies."""
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "spark-"}}
    try:
        async with asyncio.timeout(_DRY_RUN_SECONDS):
            await cluster.client.create(SECRETS, namespace, body, {"dryRun": "All"})
    except KubeError as error:
        raise CannotShip(f"Its jar travels in a Secret, and creating one failed in a dry run: {error}") from None
    except TimeoutError:
        raise CannotShip("Its jar travels in a Secret, and the API server didn't answer a dry run of one.") from None
