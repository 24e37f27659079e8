"""Direct reads of an application and what belongs to it."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_spark_lifecycle.backends.protocol import Backend
from airflow_spark_lifecycle.backends.registry import backend_for
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import EVENTS, PODS, Object, Ref, Selection
from airflow_spark_lifecycle.model import marks
from airflow_spark_lifecycle.model.application import Application, SubmitJob, read_application, read_submit_job
from airflow_spark_lifecycle.model.assignment import Target
from airflow_spark_lifecycle.model.driver import Driver, read_driver
from airflow_spark_lifecycle.model.situation import Snapshot, belongs


def as_application(backend: Backend, obj: Object) -> Application:
    return read_application(backend.resource, obj, backend.progress(obj))


def as_driver(backend: Backend, pod: Object) -> Driver:
    return read_driver(pod, backend.attempt_of(pod))


async def get_application(client: Client, target: Target) -> Application | None:
    """None also if another application has taken the name."""
    backend = backend_for(target.api_version)
    found = await client.get(backend.resource, target.namespace, target.name)
    if found is None or target.uid not in (None, found["metadata"]["uid"]):
        return None
    return as_application(backend, found)


async def get_submit_job(client: Client, target: Target) -> SubmitJob | None:
    resource = backend_for(target.api_version).submit_job
    found = resource and await client.get(resource, target.namespace, target.name)
    return read_submit_job(resource, found) if resource and found else None


async def get_snapshot(client: Client, target: Target) -> Snapshot:
    backend = backend_for(target.api_version)
    application, job = await get_application(client, target), await get_submit_job(client, target)
    pods = await client.list(PODS, target.namespace, backend.drivers_of(target.name))
    return Snapshot(application, [as_driver(backend, pod) for pod in pods], job, direct=True)


async def list_pods(client: Client, target: Target, application: Application | None) -> Sequence[Object]:
    """All the pods of an application of ours, owned or not. Of anyone else's, the drivers."""
    if target.submission is not None:
        return await client.list(PODS, target.namespace, Selection({marks.SUBMISSION_LABEL: target.submission}))
    backend = backend_for(target.api_version)
    pods = await client.list(PODS, target.namespace, backend.drivers_of(target.name))
    return [pod for pod in pods if belongs(as_driver(backend, pod), target, application)]


async def list_events(client: Client, ref: Ref) -> Sequence[Object]:
    return await client.list(EVENTS, ref.namespace, Selection(fields={"involvedObject.uid": ref.uid}))
