"""Reads and checks a user's pod template."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.worker_files import read_text
from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.parsing.limits import check_limits
from airflow_spark_lifecycle.parsing.yaml_text import LimitedComposer
from airflow_spark_lifecycle.spark.properties import Conf

# The fields that we read or add to. The API server validates the rest.
_CONTAINER_SHAPE = {
    "args": [str],
    "env": [{"name": str, "value": str}],
    "ports": [{"name": str}],
    "resources": {"limits": {}, "requests": {}},
    "securityContext": {},
    "volumeMounts": [{"name": str, "mountPath": str}],
}

_POD_SHAPE = {
    "metadata": {"annotations": {}, "finalizers": [str], "labels": {}},
    "spec": {
        "containers": [_CONTAINER_SHAPE],
        "imagePullSecrets": [{}],
        "initContainers": [_CONTAINER_SHAPE],
        "nodeSelector": {},
        "schedulingGates": [{}],
        "volumes": [{}],
    },
}


def spark_container(pod: Json, conf: Conf, role: str) -> int:
    key = f"spark.kubernetes.{role}.podTemplateContainerName"
    if key not in conf:
        return 0
    names = [container.get("name") for container in pod["spec"].get("containers", [])]
    if conf[key] not in names:
        raise ManifestError(f"{key} is {conf[key]!r}, and the {role}'s pod template has no such container.")
    return names.index(conf[key])


def read_template(setting: str, template: object, namespace: str | None) -> Json:
    if not isinstance(template, Mapping):
        raise ManifestError(f"{setting} must be a dict, not {type(template).__name__}.")
    try:
        pod: Json = json.loads(json.dumps(dict(template), allow_nan=False), object_hook=_without_nulls)
    except (TypeError, ValueError) as error:
        raise ManifestError(f"{setting} must hold only what JSON can: {error}.") from None
    if pod.get("kind", "Pod") != "Pod" or not pod.keys() <= {"apiVersion", "kind", "metadata", "spec", "status"}:
        raise ManifestError(f"{setting} must be a Pod, with its fields under 'metadata' and 'spec'.")
    _check_shape(setting, pod, _POD_SHAPE)
    metadata = pod.get("metadata", {})
    if namespace is not None and metadata.get("namespace", namespace) != namespace:
        raise ManifestError(f"{setting}: metadata.namespace differs from the job's namespace, {namespace!r}.")
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod.get("spec", {})}


def _without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _check_shape(path: str, value: Any, shape: Any) -> None:
    expected = shape if isinstance(shape, type) else type(shape)
    if not isinstance(value, expected):
        raise ManifestError(f"{path} must be a {expected.__name__}, not {type(value).__name__}.")
    if isinstance(value, dict):
        for key in sorted(shape.keys() & value.keys()):
            _check_shape(f"{path}.{key}", value[key], shape[key])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _check_shape(f"{path}[{index}]", item, shape[0])


def read_template_file(setting: str, path: Path) -> object:
    text = read_text(setting, path)
    try:
        # A pod template gets YAML's own types, unlike a SparkApplication, so only the limits are shared.
        nodes = LimitedComposer(yaml.SafeLoader(text)).documents()
        documents = [yaml.constructor.SafeConstructor().construct_document(node) for node in nodes]
        for document in documents:
            check_limits(document)
    except ManifestError as error:
        raise ManifestError(f"{setting}: {str(path)!r}: {error}.") from None
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + 1}" if mark else ""
        raise ManifestError(f"{setting}: {str(path)!r} is not valid YAML{where}.") from None
    if len(documents) != 1:
        raise ManifestError(f"{setting}: {str(path)!r} must hold one pod, and has {len(documents)} documents.")
    return documents[0]
