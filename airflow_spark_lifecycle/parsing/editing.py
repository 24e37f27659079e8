"""Reads and adds to the parts of a user's manifest, which may be missing or of the wrong type."""

from __future__ import annotations

from typing import Any

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.kube.resources import Object


def section(obj: Object, *path: str) -> Object:
    """The mapping at a path, made if it is missing or null."""
    for depth, key in enumerate(path, start=1):
        if obj.get(key) is None:
            obj[key] = {}
        obj = obj[key]
        if not isinstance(obj, dict):
            raise ManifestError(f"{'.'.join(path[:depth])} must be a mapping, not a {type(obj).__name__}.")
    return obj


def append_once(obj: Object, key: str, entry: Any) -> None:
    entries = obj.get(key) or []
    if not isinstance(entries, list):
        raise ManifestError(f"{key} must be a list, not a {type(entries).__name__}.")
    obj[key] = entries if entry in entries else [*entries, entry]


def mappings_in(entries: object) -> list[Object]:
    """The mappings in a list. Anything else is left for the API server to reject."""
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []
