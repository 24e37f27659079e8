"""JSON Patch operations that change only what is ours, and fail if it has moved."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow_spark_lifecycle.kube.resources import Object, dig


def require_version(resource_version: str) -> list[Object]:
    return [{"op": "test", "path": "/metadata/resourceVersion", "value": resource_version}]


def require_annotation(key: str, value: str) -> list[Object]:
    return [{"op": "test", "path": _annotation_path(key), "value": value}]


def set_annotations(values: Mapping[str, str], *, has_annotations: bool) -> list[Object]:
    if has_annotations:
        return [{"op": "add", "path": _annotation_path(key), "value": value} for key, value in values.items()]
    return [{"op": "add", "path": "/metadata/annotations", "value": dict(values)}]


def remove_entry(path: str, entries: Sequence[Any], entry: Any) -> list[Object]:
    """Every copy goes: the server doesn't deduplicate lists. Unlike a version test, this lets status updates by."""
    indexes = [index for index, each in enumerate(entries) if each == entry]
    return [
        operation
        for index in reversed(indexes)
        for operation in (
            {"op": "test", "path": f"{path}/{index}", "value": entry},
            {"op": "remove", "path": f"{path}/{index}"},
        )
    ]


def append_to_metadata(obj: Object, field: str, entry: Any) -> list[Object]:
    entries = dig(obj, "metadata", field) or []
    version = require_version(obj["metadata"]["resourceVersion"])
    return [*version, {"op": "add", "path": f"/metadata/{field}", "value": [*entries, entry]}]


def _annotation_path(key: str) -> str:
    return "/metadata/annotations/" + key.replace("~", "~0").replace("/", "~1")
