"""Merge patches, which the stand-ins and the tests send. The provider sends only JSON Patches."""

from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import Object, Ref, Request


async def merge(client: Client, ref: Ref, changes: Object, subresource: str | None = None) -> Object:
    """Apply a merge patch to this UID only. With `metadata.resourceVersion` in it, to that version only."""
    pinned = {**changes, "metadata": {**changes.get("metadata", {}), "uid": ref.uid}}
    path = ref.resource.path(ref.namespace, ref.name, subresource)
    merged: Object = await client.request(Request("PATCH", path, {}, pinned, "application/merge-patch+json"))
    return merged
