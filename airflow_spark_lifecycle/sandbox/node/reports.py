"""What the node tells the API server about a pod."""

import contextlib
import time

from airflow_spark_lifecycle.kube.api_errors import Conflict, Invalid, KubeError, NotFound
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import EVENTS, PODS, Object, Ref, Request
from airflow_spark_lifecycle.sandbox.node import machine
from airflow_spark_lifecycle.sandbox.stand_in import key_of, timestamp


async def write_status(client: Client, pod: Object, status: Object) -> None:
    """A strategic merge keeps the conditions that others wrote, such as DisruptionTarget."""
    patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
    path = PODS.path(*key_of(pod), "status")
    try:
        await client.request(Request("PATCH", path, {}, patch, "application/strategic-merge-patch+json"))
    except (Conflict, Invalid, NotFound):
        if await client.reread(Ref.to(PODS, pod)):
            raise


async def post_event(
    client: Client,
    pod: Object,
    kind: str,
    reason: str,
    message: str,
    *,
    field_path: str | None = None,
    component: str = "kubelet",
) -> None:
    """Tried once: events are best effort, and a terminating namespace takes none."""
    namespace, name = key_of(pod)
    event = {
        "metadata": {"name": f"{name[:230].rstrip('-.')}.{time.time_ns():x}"},
        "involvedObject": {**Ref.to(PODS, pod).as_owner(), "namespace": namespace, "fieldPath": field_path},
        "type": kind,
        "reason": reason,
        "message": message,
        "count": 1,
        "firstTimestamp": timestamp(),
        "lastTimestamp": timestamp(),
        "source": {"component": component, "host": machine.NAME},
        "reportingComponent": component,
    }
    with contextlib.suppress(KubeError):
        await client.transport.send(Request("POST", EVENTS.path(namespace), body=event))
