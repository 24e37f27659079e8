"""Binds the pods that fit to the one node."""

import contextlib

from kubernetes.utils import parse_quantity

from airflow_spark_lifecycle.kube.api_errors import Conflict, NotFound
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import PODS, Object, Request, dig, is_deleting
from airflow_spark_lifecycle.sandbox.node import machine
from airflow_spark_lifecycle.sandbox.node.reports import post_event, write_status
from airflow_spark_lifecycle.sandbox.stand_in import key_of, timestamp


def awaits_scheduling(pod: Object) -> bool:
    spec = pod["spec"]
    held_back = spec.get("nodeName") or spec.get("schedulingGates") or is_deleting(pod)
    return not held_back and spec["schedulerName"] == "default-scheduler"


def obstacle(spec: Object) -> str | None:
    if not (spec.get("nodeSelector") or {}).items() <= machine.LABELS.items():
        return "1 node(s) didn't match Pod's node affinity/selector"
    requests = [dig(container, "resources", "requests") or {} for container in spec["containers"]]
    for resource in sorted({name for request in requests for name in request}):
        wanted = sum(parse_quantity(request.get(resource, 0)) for request in requests)
        if wanted > parse_quantity(machine.CAPACITY.get(resource, 0)):
            return f"1 Insufficient {resource}"
    return None


async def schedule(client: Client, pod: Object) -> None:
    if reason := obstacle(pod["spec"]):
        message = f"0/1 nodes are available: {reason}."
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        await post_event(client, pod, "Warning", "FailedScheduling", message, component="default-scheduler")
        await write_status(client, pod, {"conditions": [{**condition, "lastTransitionTime": timestamp()}]})
        return
    namespace, name = key_of(pod)
    binding = {
        "metadata": {"name": name, "uid": pod["metadata"]["uid"]},
        "target": {"kind": "Node", "name": machine.NAME},
    }
    with contextlib.suppress(Conflict, NotFound):
        await client.request(Request("POST", PODS.path(namespace, name, "binding"), body=binding))
