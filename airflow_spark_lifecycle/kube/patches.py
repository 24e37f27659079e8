"""JSON Patches that change single annotations, finalizers and owner references, and fail on a conflicting change."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from airflow_spark_lifecycle.kube.api_errors import Conflict, Invalid, KubeError, NotFound
from airflow_spark_lifecycle.kube.backoff import WriteTries
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import Object, Ref, annotations_of, dig, finalizers_of, is_deleting

_ANNOTATE_SECONDS = 5


def require_version(resource_version: str) -> list[Object]:
    return [{"op": "test", "path": "/metadata/resourceVersion", "value": resource_version}]


def require_annotation(key: str, value: str) -> list[Object]:
    return [{"op": "test", "path": _annotation_path(key), "value": value}]


def set_annotations(values: Mapping[str, str], *, has_annotations: bool) -> list[Object]:
    if has_annotations:
        return [{"op": "add", "path": _annotation_path(key), "value": value} for key, value in values.items()]
    return [{"op": "add", "path": "/metadata/annotations", "value": dict(values)}]


def remove_entry(path: str, entries: Sequence[Any], entry: Any) -> list[Object]:
    """Remove every copy of `entry`. It tests the entries, not the resourceVersion, so status updates don't conflict."""
    indexes = [index for index, each in enumerate(entries) if each == entry]
    return [
        operation
        for index in reversed(indexes)
        for operation in (
            {"op": "test", "path": f"{path}/{index}", "value": entry},
            {"op": "remove", "path": f"{path}/{index}"},
        )
    ]


def _annotation_path(key: str) -> str:
    return "/metadata/annotations/" + key.replace("~", "~0").replace("/", "~1")


_FINALIZERS = "/metadata/finalizers"


async def add_finalizer(client: Client, ref: Ref, finalizer: str) -> None:
    await _append(client, ref, "finalizers", finalizer, lambda each: each == finalizer)


async def remove_finalizer(client: Client, ref: Ref, finalizer: str, last_seen: Sequence[str]) -> None:
    """Removes it. `last_seen` is the object's finalizers as the caller last saw them, which usually saves a read."""
    if operations := remove_entry(_FINALIZERS, last_seen, finalizer):
        with suppress(Conflict, Invalid):
            with suppress(NotFound):
                await client.patch(ref, operations)
            return
    await edit(client, ref, lambda obj: remove_entry(_FINALIZERS, finalizers_of(obj), finalizer))


async def add_owner(client: Client, ref: Ref, owner: Ref) -> None:
    await _append(client, ref, "ownerReferences", owner.as_owner(), lambda each: each["uid"] == owner.uid)


async def _append(client: Client, ref: Ref, field: str, entry: Any, is_same: Callable[[Any], bool]) -> None:
    """Adds to a list in the metadata, unless the object is being deleted: the server would refuse a finalizer then."""

    def operations(obj: Object) -> list[Object]:
        entries = dig(obj, "metadata", field) or []
        if is_deleting(obj) or any(map(is_same, entries)):
            return []
        version = require_version(obj["metadata"]["resourceVersion"])
        return [*version, {"op": "add", "path": f"/metadata/{field}", "value": [*entries, entry]}]

    await edit(client, ref, operations)


async def annotate(client: Client, ref: Ref, key: str, value: str) -> bool:
    """Sets an annotation that the task can do without, so it gives up soon. Returns whether it worked."""

    def operations(obj: Object) -> list[Object]:
        has_annotations = bool(annotations_of(obj))
        guard = [] if has_annotations else require_version(obj["metadata"]["resourceVersion"])
        return guard + set_annotations({key: value}, has_annotations=has_annotations)

    with suppress(TimeoutError, KubeError):
        async with asyncio.timeout(_ANNOTATE_SECONDS):
            await edit(client, ref, operations)
            return True
    return False


async def remove_gate(client: Client, pod: Object, ref: Ref, gate: str, annotation: str) -> None:
    """Removes a scheduling gate and the annotation that goes with it, in one request. Either may be missing."""

    def operations(obj: Object) -> list[Object]:
        found = remove_entry("/spec/schedulingGates", dig(obj, "spec", "schedulingGates") or [], {"name": gate})
        if dig(obj, "metadata", "annotations", annotation) is not None:
            found.append({"op": "remove", "path": _annotation_path(annotation)})
        return found

    await edit(client, ref, operations, pod)


async def edit(
    client: Client, ref: Ref, operations_for: Callable[[Object], list[Object]], known: Object | None = None
) -> None:
    """Patch the object. On a conflict, read it and build the patch again. Does nothing if the object is gone."""
    obj, tries = known or await client.reread(ref), WriteTries()
    while obj is not None and (operations := operations_for(obj)):
        try:
            await client.patch(ref, operations)
            return
        except NotFound:
            return
        except Conflict:
            pass
        except Invalid:
            if tries.are_used_up:
                raise
        await tries.begin_next()
        obj = await client.reread(ref)
