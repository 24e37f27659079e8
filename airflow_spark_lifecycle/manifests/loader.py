"""Loads a SparkApplication: reads it, unwraps it, checks its kind, and gives each value its type."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airflow_spark_lifecycle.backends.registry import (
    DEFAULT_API_VERSION,
    KNOWN_API_VERSIONS,
    find_operator,
    operator_for,
)
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.manifests.field_types import apply_field_types
from airflow_spark_lifecycle.manifests.server_fields import remove_server_fields
from airflow_spark_lifecycle.parsing.files import find_file, read_file
from airflow_spark_lifecycle.parsing.limits import describe, error_at
from airflow_spark_lifecycle.parsing.text import parse_text
from airflow_spark_lifecycle.parsing.tree import Unquoted, build_tree, list_at, mapping_at, spelling

# The keys of the `kubernetes` block in `SparkKubernetesOperator`'s `{spark: ..., kubernetes: ...}` form.
_CONNECTION_KEYS = ("in_cluster", "kube_config_file", "cluster_context")
_POD_KEYS = (
    *("affinity", "config_map_mounts", "env_from", "env_vars", "from_env_config_map", "from_env_secret"),
    *("image_pull_secrets", "node_selector", "tolerations", "volume_mounts", "volumes"),
)
_NEVER_ENDS = "it has no end that a task could wait for"
_WHY_NOT = {
    "ScheduledSparkApplication": "let Airflow do the scheduling, and use its spec.template as the spec",
    "SparkApplicationTemplate": "it is only a part of one",
    "SparkCluster": _NEVER_ENDS,
    "SparkConnect": _NEVER_ENDS,
    "SparkConnectServer": _NEVER_ENDS,
    "SparkHistoryServer": _NEVER_ENDS,
}
# An error quotes a value only if it looks like a kind or an apiVersion. Anything else might be a secret.
_KIND_SHAPE = re.compile(r"[A-Za-z]{1,40}")
_API_VERSION_SHAPE = re.compile(r"([a-z0-9.-]{1,63}/)?v\d{1,2}((alpha|beta)\d{1,2})?")


@dataclass(frozen=True)
class LoadedManifest:
    body: dict[str, Any] = field(repr=False)
    """The SparkApplication, as plain JSON data of its own. It always has `metadata`, and may hold secrets."""

    connection: dict[str, Any]
    """Those of `in_cluster`, `config_file` and `cluster_context` that a `kubernetes` block sets."""

    warnings: tuple[str, ...]


def load_manifest(
    source: Mapping[str, Any] | str | os.PathLike[str],
    *,
    search_path: Sequence[Path] = (),
    render: Callable[[str], str] | None = None,
) -> LoadedManifest:
    """Load a SparkApplication from a dict, from inline YAML or JSON, or from a file.

    :param search_path: where to look for a relative path, before the working directory.
    :param render: applied once to a file's text. Inline text and dicts are taken as rendered already.
    :raises ManifestError: naming the cause and the line or field, but none of the manifest's values.
    """
    origin = "Manifest"
    try:
        if not isinstance(source, Mapping | str | os.PathLike):
            raise ManifestError(f"expected a dict, YAML, JSON or a path, but got {type(source).__name__}")
        if not isinstance(source, Mapping) and (path := find_file(source, search_path)):
            origin = f"Manifest {path}"
            source = read_file(path, render)
        return _from_document(build_tree(parse_text(source) if isinstance(source, str) else source))
    except ManifestError as error:
        problem = str(error)
    # Raised outside the `except`, so that the traceback omits the parser's error, which can quote a secret.
    raise ManifestError(f"{origin}: {problem}")


def _from_document(document: Any) -> LoadedManifest:
    warnings: list[str] = []
    body, block = _unwrap(_as_mapping(document), warnings)
    _check_application(body)
    remove_server_fields(body, warnings)
    backend = operator_for(body["apiVersion"])
    backend.normalize(body["spec"], warnings)
    unknown = [key for key in block if key not in _CONNECTION_KEYS + _POD_KEYS]
    warnings.extend(f"{describe(('kubernetes', key))} has no effect" for key in unknown)
    is_applied = not block or backend.apply_kubernetes_block(body["spec"], block, warnings)
    if not is_applied and (key := next(filter(block.get, _POD_KEYS), None)):
        raise error_at(("kubernetes", key), f"works only with {DEFAULT_API_VERSION}; put it in the pod template")
    return LoadedManifest(apply_field_types(body), _read_connection(block), tuple(warnings))


def _as_mapping(document: Any) -> dict[str, Any]:
    if document is None or document == "None":
        raise ManifestError("it is empty or None; if it comes from a template or an XCom, check what that gave")
    if isinstance(document, list):
        raise ManifestError("it is a list; a task takes one SparkApplication")
    if not isinstance(document, dict):
        raise ManifestError("it is neither a YAML or JSON mapping, nor the path of a file that exists")
    return document


def _unwrap(document: dict[str, Any], warnings: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The application, and the `kubernetes` block that came beside it."""
    document = _without_anchor_holders(document)
    block = {}
    if "spark" in document and "kind" not in document:
        warnings.extend(f"{describe((key,))} has no effect" for key in document if key not in ("spark", "kubernetes"))
        block = mapping_at(document, ("kubernetes",))
        document = _without_anchor_holders(mapping_at(document, ("spark",)))
    body = _only_item(document)
    # SparkKubernetesOperator also takes the two halves of apiVersion.
    group, version = body.pop("apiGroup", None), body.pop("version", None)
    if group and version and not body.get("apiVersion"):
        body["apiVersion"] = f"{group}/{version}"
    return body, block


def _without_anchor_holders(document: dict[str, Any]) -> dict[str, Any]:
    """Drop the keys, such as `x-defaults`, that exist only to define YAML anchors."""
    return {key: value for key, value in document.items() if not key.startswith(("x-", "."))}


def _only_item(document: dict[str, Any]) -> dict[str, Any]:
    """The item of a list such as `kubectl get -o yaml` prints, or else the document itself."""
    if document.get("kind") not in ("List", "SparkApplicationList"):
        return document
    items = list_at(document, ("items",))
    if len(items) != 1:
        raise error_at(("items",), f"the list has {len(items)} items; a task takes one SparkApplication")
    if not isinstance(items[0], dict):
        raise error_at(("items", 0), "must be a mapping")
    return items[0]


def _check_application(body: dict[str, Any]) -> None:
    kind = body.get("kind")
    if kind != "SparkApplication":
        why_not = f"; {_WHY_NOT[kind]}" if isinstance(kind, str) and kind in _WHY_NOT else ""
        raise error_at(("kind",), f"must be SparkApplication, but is {_found(kind, _KIND_SHAPE)}{why_not}")
    api_version = body.get("apiVersion")
    if not isinstance(api_version, str) or find_operator(api_version) is None:
        found = _found(api_version, _API_VERSION_SHAPE)
        raise error_at(("apiVersion",), f"must be one of {KNOWN_API_VERSIONS}, but is {found}")
    if not mapping_at(body, ("spec",)):
        raise error_at(("spec",), "is missing or empty")
    metadata = mapping_at(body, ("metadata",))
    for key in ("labels", "annotations"):
        mapping_at(metadata, ("metadata", key))
    for key in ("name", "generateName", "namespace"):
        if isinstance(metadata.get(key), dict | list):
            raise error_at(("metadata", key), "must be a string")


def _found(value: Any, shape: re.Pattern[str]) -> str:
    if value is None:
        return "missing"
    return value if isinstance(value, str) and shape.fullmatch(value) else "something else"


def _read_connection(block: dict[str, Any]) -> dict[str, Any]:
    """The block's connection settings, named as the Airflow operator's arguments are."""
    connection: dict[str, Any] = {}
    in_cluster = block.get("in_cluster", "")
    flag = str(in_cluster.value if isinstance(in_cluster, Unquoted) else in_cluster).lower()
    if flag in ("true", "false", "1", "0"):
        connection["in_cluster"] = flag in ("true", "1")
    elif flag:
        raise error_at(("kubernetes", "in_cluster"), "must be true or false")
    for key, argument in (("kube_config_file", "config_file"), ("cluster_context", "cluster_context")):
        value = spelling(block.get(key, ""))
        if not isinstance(value, str):
            raise error_at(("kubernetes", key), "must be a string")
        if value:
            connection[argument] = value
    return connection
