"""Where environment variables and volumes get their values."""

import base64
import json
import re

from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import Object, Resource, dig
from airflow_spark_lifecycle.sandbox.node import machine


class Missing(Exception):
    pass


async def read_data(client: Client, resource: Resource, pod: Object, reference: Object) -> dict[str, bytes]:
    """The entries of the ConfigMap or Secret that a reference names."""
    name = reference.get("name") or reference["secretName"]
    found = await client.get(resource, pod["metadata"]["namespace"], name)
    if found is None:
        if reference.get("optional"):
            return {}
        raise Missing(f'{resource.kind.lower()} "{name}" not found')
    plain, encoded = (
        ({}, found.get("data")) if resource.kind == "Secret" else (found.get("data"), found.get("binaryData"))
    )
    return {
        **{key: value.encode() for key, value in (plain or {}).items()},
        **{key: base64.b64decode(value) for key, value in (encoded or {}).items()},
    }


def field_value(pod: Object, selector: Object) -> str:
    """A value of the downward API. The node sets no limits, so a resource has none to tell."""
    path = dig(selector, "fieldRef", "fieldPath")
    if path is None:
        return ""
    if path.startswith(("status.podIP", "status.hostIP")):
        return machine.ADDRESS
    if entry := re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", path):
        return str(dig(pod, "metadata", entry[1], entry[2]) or "")
    value = dig(pod, *path.split(".")) or ""
    if isinstance(value, dict):
        return "\n".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in sorted(value.items()))
    return str(value)
