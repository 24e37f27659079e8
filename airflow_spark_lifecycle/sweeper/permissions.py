"""The permissions that the sweeper needs."""

from __future__ import annotations

from airflow_spark_lifecycle.backends.protocol import Backend
from airflow_spark_lifecycle.backends.registry import backend_for
from airflow_spark_lifecycle.kube.permissions import Permission
from airflow_spark_lifecycle.kube.resources import EVENTS, PODS
from airflow_spark_lifecycle.lifecycle.rbac import READ, to_wait
from airflow_spark_lifecycle.model.wait_spec import WaitRole
from airflow_spark_lifecycle.sweeper.plan import SweepTarget


def to_release(backend: Backend) -> frozenset[Permission]:
    """Enough to take our finalizers off what is already being deleted."""
    needs = Permission.on(backend.resource, *READ, "patch") | Permission.on(PODS, *READ, "patch")
    needs |= Permission.on(EVENTS, "list")
    return needs | Permission.on(backend.submit_job, "get") if backend.submit_job else needs


def to_sweep(swept: SweepTarget) -> frozenset[Permission]:
    """In a namespace that is being deleted, only the ClusterRole is left, and that may delete nothing."""
    backend, objects = backend_for(swept.target.api_version), filter(None, (swept.application, *swept.pods))
    if all(each.deleting for each in objects):
        return to_release(backend)
    return to_wait(backend, WaitRole.SWEEPER, logs=False)
