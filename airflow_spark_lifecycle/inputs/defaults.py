"""Finds what a profile adds to a job. Everything is compared as Spark properties, however the job spells it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.profile import SparkProfile, field_properties, missing_tolerations
from airflow_spark_lifecycle.kube.resources import Object, dig
from airflow_spark_lifecycle.parsing.editing import mappings_in, section
from airflow_spark_lifecycle.spark.properties import ENV, K8S, PULL_SECRETS, ROLES, left_open, split
from airflow_spark_lifecycle.spark.values import check_env, check_label, check_metadata_key


def missing_properties(profile: SparkProfile, own: Iterable[str]) -> dict[str, str]:
    """The profile's properties, without those that would change what the job's `own` properties set."""
    _check(profile)
    conf = {key: str(value) for key, value in profile.conf.items() if key != PULL_SECRETS}
    # As on a task, a field beats the same setting in `conf`.
    return left_open(conf | field_properties(vars(profile)), own)


def secret_properties(names: Iterable[str]) -> dict[str, str]:
    """The properties that give both roles these variables from a Secret, each with its variable's name."""
    return {f"{K8S}.{role}.secretKeyRef.{name}": name for name in names for role in ROLES}


def pull_secrets(profile: SparkProfile, own: Iterable[str]) -> list[str]:
    defaults = [*split(",".join(profile.image_pull_secrets or ())), *split(str(profile.conf.get(PULL_SECRETS, "")))]
    return list(dict.fromkeys([*own, *defaults]))


def add_pull_secrets(profile: SparkProfile, conf: Object) -> None:
    if names := pull_secrets(profile, split(conf.get(PULL_SECRETS, ""))):
        conf[PULL_SECRETS] = ",".join(names)


def set_by_template(role: str, template: object, container_name: str | None) -> Iterator[str]:
    """The properties that would override something in this pod template."""
    if not template:
        return
    yield f"{K8S}.{role}.podTemplateFile"
    containers = mappings_in(dig(template, "spec", "containers")) or [{}]
    container = next((each for each in containers if each.get("name") == container_name), containers[0])
    yield from set_by_fields(role, dig(template, "metadata"), dig(template, "spec"), container)
    for resource_field in ("limit", "request"):
        if dig(container, "resources", f"{resource_field}s", "cpu"):
            yield f"{K8S}.{role}.{resource_field}.cores"


def set_by_fields(role: str, metadata: object, spec: object, container: object) -> Iterator[str]:
    yield from keys_under(f"{K8S}.{role}.label.", dig(metadata, "labels"))
    yield from keys_under(f"{K8S}.{role}.annotation.", dig(metadata, "annotations"))
    yield from keys_under(f"{K8S}.{role}.node.selector.", dig(spec, "nodeSelector"))
    yield from (f"{ENV[role]}{each.get('name')}" for each in mappings_in(dig(container, "env")))
    if dig(spec, "serviceAccountName") or dig(spec, "serviceAccount"):
        yield f"{K8S}.authenticate.{role}.serviceAccountName"
    if dig(spec, "schedulerName"):
        yield f"{K8S}.{role}.scheduler.name"


def keys_under(prefix: str, mapping: object) -> list[str]:
    return [f"{prefix}{key}" for key in mapping] if isinstance(mapping, Mapping) else []


def missing_pod_fields(profile: SparkProfile, *specs: object) -> Object:
    """What Spark has no property for, and none of the job's own pod specs for one role sets."""
    own = [each for spec in specs for each in mappings_in(dig(spec, "tolerations"))]
    has_priority = any(dig(spec, "priorityClassName") for spec in specs)
    fields = {
        "tolerations": missing_tolerations(own, profile.tolerations),
        "priorityClassName": None if has_priority else profile.priority_class_name,
    }
    return {name: value for name, value in fields.items() if value}


def add_pod_fields(spec: Object, fields: Object) -> None:
    own = spec.get("tolerations") or []
    if not isinstance(own, list):
        raise ManifestError(f"tolerations must be a list, not a {type(own).__name__}.")
    spec.update(fields)
    if "tolerations" in fields:
        spec["tolerations"] = [*own, *map(dict, fields["tolerations"])]


def add_to_template(template: Object, fields: Object, container_name: str) -> None:
    spec = section(template, "spec")
    add_pod_fields(spec, fields)
    # Spark crashes on a template with no list of containers.
    spec["containers"] = spec.get("containers") or [{"name": container_name}]


def _check(profile: SparkProfile) -> None:
    # Only now, since a value may have been a template.
    for key, value in profile.node_selector.items():
        check_label(f"profile.node_selector[{key!r}]", key, str(value))
    for key, value in profile.labels.items():
        check_label(f"profile.labels[{key!r}]", key, re.sub(r"\{\{(APP|EXECUTOR)_ID\}\}", "1", str(value)))
    for key in profile.annotations:
        check_metadata_key(f"profile.annotations[{key!r}]", key.lower())
    for name, value in profile.env_vars.items():
        check_env(f"profile.env_vars[{name!r}]", name, str(value))
    if stray := [key for key in profile.conf if not key.startswith("spark.")]:
        raise ManifestError(f"profile.conf has {stray[0]!r}, and Spark ignores what doesn't start with 'spark.'.")
