"""Compares Spark properties by what they set, since most settings have more than one spelling."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.spark.values import as_text

DRIVER_ENV = "spark.kubernetes.driverEnv."
EXECUTOR_ENV = "spark.executorEnv."

K8S = "spark.kubernetes"
ROLES = ("driver", "executor")
ENV = {"driver": DRIVER_ENV, "executor": EXECUTOR_ENV}
IMAGE = f"{K8S}.container.image"
PULL_SECRETS = f"{K8S}.container.image.pullSecrets"
SERVICE_ACCOUNT = f"{K8S}.authenticate.driver.serviceAccountName"

_FOR_BOTH_ROLES = re.compile(r"spark\.kubernetes\.(container\.image|scheduler\.name|node\.selector\..+)")
_SECRET_VARIABLE = re.compile(r"spark\.kubernetes\.(driver|executor)\.secretKeyRef\.(.+)")
# Spark ignores a factor if one of these is set.
_OVERRULED_BY = {
    **{f"spark.{role}.memoryOverheadFactor": [f"spark.{role}.memoryOverhead"] for role in ROLES},
    f"{K8S}.memoryOverheadFactor": [f"spark.{role}.memoryOverhead{end}" for role in ROLES for end in ("", "Factor")],
}
Conf = Mapping[str, str]
FILE_LISTS = {
    "py_files": "spark.submit.pyFiles",
    "files": "spark.files",
    "jars": "spark.jars",
    "archives": "spark.archives",
}


def effects_of(keys: Iterable[str]) -> set[str]:
    """What these properties set, as one property for each role, so that two spellings of a setting compare equal."""
    effects = set()
    for key in keys:
        if shared := _FOR_BOTH_ROLES.fullmatch(key):
            effects |= {f"{K8S}.{role}.{shared[1]}" for role in ROLES}
        elif variable := _SECRET_VARIABLE.fullmatch(key):
            effects.add(ENV[variable[1]] + variable[2])
        else:
            effects.add(key)
    return effects


def left_open(defaults: Mapping[str, str], own: Iterable[str]) -> dict[str, str]:
    """The defaults, without those that would change what the `own` properties set."""
    taken = effects_of(own)
    taken |= {key for factor in taken & _OVERRULED_BY.keys() for key in _OVERRULED_BY[factor]}
    whole, for_one_role = {}, dict[str, str]()
    for key, value in defaults.items():
        effects = effects_of([key])
        if effects.isdisjoint(taken):
            whole[key] = value
        else:
            for_one_role |= dict.fromkeys(effects - taken, value)
    return for_one_role | whole


def split(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",") if entry.strip()]


def entries_in(argument: str, value: object) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, Sequence) or isinstance(value, bytes):
        raise ManifestError(f"{argument} must be a list or a comma-separated string, not {type(value).__name__}.")
    parts = [value] if isinstance(value, str) else value
    return [entry for part in parts for entry in split(as_text(f"An entry of {argument}", part))]
