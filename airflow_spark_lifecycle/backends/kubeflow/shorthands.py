"""Turns `SparkKubernetesOperator`'s `container_resources` and `kubernetes` block into fields of Kubeflow's CRD."""

from __future__ import annotations

import re
from typing import Any

from airflow_spark_lifecycle.parsing.limits import Place, describe, error_at
from airflow_spark_lifecycle.parsing.tree import list_at, mapping_at, spelling

# Spark adds up to 40% of overhead to the heap, and the sum has to fit in the limit.
_MEMORY_WITH_OVERHEAD = 1.4
_MEBIBYTES = {"m": 1, "g": 1024, "t": 1024 * 1024}
_AMOUNT = r"(\d{1,12}(?:\.\d*)?|\.\d+)"
_MEMORY = re.compile(rf"{_AMOUNT} ?([mgt])i?b?", re.IGNORECASE)
_COUNT = re.compile(rf"{_AMOUNT}(m?)")
_SUPPORTED_KEYS = {"cpu": ("request", "limit"), "memory": ("limit",), "gpu": ("name", "quantity")}


def remove_unknown_fields(spec: dict[str, Any], warnings: list[str]) -> None:
    """Removes what the template in Airflow's manual has, and the CRD lacks. The API server used to drop it."""
    for field in ("successfulRunHistoryLimit", "failedRunHistoryLimit"):
        if spec.pop(field, None) is not None:
            warnings.append(f"spec.{field} is left out: only a ScheduledSparkApplication has it")
    if spec.get("labels") == {}:
        del spec["labels"]


def expand_container_resources(spec: dict[str, Any], warnings: list[str]) -> None:
    for role in ("driver", "executor"):
        pod = mapping_at(spec, ("spec", role))
        place = ("spec", role, "container_resources")
        resources = mapping_at(pod, place)
        pod.pop("container_resources", None)
        pod.update(_crd_fields(resources, place, warnings))


def _crd_fields(resources: dict[str, Any], place: Place, warnings: list[str]) -> dict[str, Any]:
    given = {}
    for resource in resources:
        for key, value in mapping_at(resources, (*place, resource)).items():
            if key not in _SUPPORTED_KEYS.get(resource, ()):
                warnings.append(f"{describe((*place, resource, key))} has no effect")
            elif spelling(value) not in ("", "0"):
                given[resource, key] = spelling(value)

    def whole(resource: str, key: str) -> int:
        return _whole_number(given.get((resource, key), "0"), (*place, resource, key), warnings)

    fields: dict[str, Any] = {}
    if cores := whole("cpu", "request"):
        fields["cores"] = cores
    if ("cpu", "limit") in given:
        fields["coreLimit"] = given["cpu", "limit"]
    if ("memory", "limit") in given:
        fields["memory"] = _heap_within(given["memory", "limit"], (*place, "memory", "limit"))
    if ("gpu", "name") in given and (quantity := whole("gpu", "quantity")):
        fields["gpu"] = {"name": given["gpu", "name"], "quantity": quantity}
    return fields


def _whole_number(text: Any, place: Place, warnings: list[str]) -> int:
    if not (match := _COUNT.fullmatch(str(text).strip())):
        raise error_at(place, "must be a number")
    amount = float(match[1]) / (1000 if match[2] else 1)
    if not amount.is_integer():
        warnings.append(f"{describe(place)} is rounded down to a whole number, and left out if that is 0")
    return int(amount)


def _heap_within(limit: Any, place: Place) -> str:
    if not (match := _MEMORY.fullmatch(str(limit).strip())):
        raise error_at(place, "must be an amount with a unit, such as 512Mi or 4Gi")
    return f"{int(float(match[1]) * _MEBIBYTES[match[2].lower()] / _MEMORY_WITH_OVERHEAD)}m"


def apply_kubernetes_block(spec: dict[str, Any], block: dict[str, Any], warnings: list[str]) -> None:
    def replace(place: tuple[str, ...], target: dict[str, Any], fields: dict[str, Any]) -> None:
        for field, value in fields.items():
            if target.get(field) and target[field] != value:
                warnings.append(f"{describe((*place, field))} is replaced by the kubernetes block")
            target[field] = value

    spec_fields, pod_fields = _replacements(block)
    replace(("spec",), spec, spec_fields)
    env = _env(block)
    labels = mapping_at(spec, ("spec", "labels"))
    spec.pop("labels", None)  # The CRD has no such field.
    for role in ("driver", "executor"):
        pod = spec[role] = mapping_at(spec, ("spec", role))
        replace(("spec", role), pod, pod_fields)
        if env:
            pod["env"] = list_at(pod, ("spec", role, "env")) + env
        if labels:
            pod["labels"] = mapping_at(pod, ("spec", role, "labels")) | labels


def _replacements(block: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields that the block sets on the spec, and those that it sets on both the driver and the executors."""

    def listed(key: str) -> list[Any]:
        return list_at(block, ("kubernetes", key)) if block.get(key) else []

    def mapped(key: str) -> dict[str, Any]:
        return mapping_at(block, ("kubernetes", key)) if block.get(key) else {}

    def given(fields: dict[str, tuple[str, Any]]) -> dict[str, Any]:
        return {field: value for field, (key, value) in fields.items() if value or key in block}

    config_maps = mapped("config_map_mounts")
    volumes = listed("volumes") + [{"name": name, "configMap": {"name": name}} for name in config_maps]
    mounts = listed("volume_mounts") + [{"name": name, "mountPath": path} for name, path in config_maps.items()]
    env_from = [
        *listed("env_from"),
        *({"configMapRef": {"name": name}} for name in listed("from_env_config_map")),
        *({"secretRef": {"name": name}} for name in listed("from_env_secret")),
    ]
    spec_fields = given({"volumes": ("volumes", volumes)})
    if secrets := _image_pull_secrets(block):
        spec_fields["imagePullSecrets"] = secrets
    return spec_fields, given(
        {
            "affinity": ("affinity", mapped("affinity")),
            "envFrom": ("env_from", env_from),
            "nodeSelector": ("node_selector", mapped("node_selector")),
            "tolerations": ("tolerations", listed("tolerations")),
            "volumeMounts": ("volume_mounts", mounts),
        }
    )


def _env(block: dict[str, Any]) -> list[Any]:
    env = block.get("env_vars") or []
    if isinstance(env, dict):
        return [{"name": name, "value": value} for name, value in env.items()]
    if not isinstance(env, list) or not all(isinstance(item, dict) for item in env):
        raise error_at(("kubernetes", "env_vars"), "must be a mapping, or a list of entries with a name and a value")
    return env


def _image_pull_secrets(block: dict[str, Any]) -> list[Any]:
    secrets = spelling(block.get("image_pull_secrets") or "")
    if isinstance(secrets, str):
        return [name.strip() for name in secrets.split(",") if name.strip()]
    entries = list_at(block, ("kubernetes", "image_pull_secrets"))
    return [entry.get("name") if isinstance(entry, dict) else entry for entry in entries]
