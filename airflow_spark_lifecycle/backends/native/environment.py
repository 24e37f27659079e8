"""The environment of the driver and of the executors. Whatever the job gives them goes through the Secret."""

from airflow_spark_lifecycle.backends.native.conf import DRIVER_REFS, EXECUTOR_REFS, is_local, with_prefix
from airflow_spark_lifecycle.backends.native.draft import DriverDraft
from airflow_spark_lifecycle.backends.native.job import SparkJob
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.spark.properties import DRIVER_ENV, EXECUTOR_ENV
from airflow_spark_lifecycle.spark.values import as_text, as_text_map, check_env

# Spark treats these differently if it finds them among the properties.
_READ_AS_PROPERTIES = ("OMP_NUM_THREADS", "SPARK_EXECUTOR_DIRS")
_MANAGED = {
    "SPARK_CONF_DIR": "the driver's properties are mounted there",
    "SPARK_DRIVER_BIND_ADDRESS": "it is the pod's address",
    "SPARK_LOCAL_DIRS": "set spark.local.dir",
}


def add_environment(draft: DriverDraft, job: SparkJob, *, is_python: bool) -> None:
    if job.proxy_user:
        draft.add_env("SPARK_USER", as_text("proxy_user", job.proxy_user))
    draft.add_env("SPARK_APPLICATION_ID", draft.app_id)
    draft.add_env_from("SPARK_DRIVER_BIND_ADDRESS", {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}})
    secret_env = as_text_map("secret_env", job.secret_env)
    _check_names(draft, secret_env)
    _add_references(draft)
    _add_driver_env(draft)
    _add_executor_env(draft)
    for name, value in sorted(secret_env.items()):
        draft.add_secret_env(name, value, key=f"env.{name}", setting=f"secret_env[{name!r}]")
        draft.conf[EXECUTOR_REFS + name] = f"{draft.secret.name}:env.{name}"
    if is_python:
        _add_interpreters(draft)


def _check_names(draft: DriverDraft, secret_env: dict[str, str]) -> None:
    for prefixes, managed in (((DRIVER_ENV, DRIVER_REFS), _MANAGED), ((EXECUTOR_ENV, EXECUTOR_REFS), {})):
        settings = [(name, f"secret_env[{name!r}]") for name in secret_env]
        settings += [
            (name, _described(prefix, name)) for prefix in prefixes for name in with_prefix(draft.conf, prefix)
        ]
        seen: dict[str, str] = {}
        for name, setting in settings:
            if name in managed:
                raise ManifestError(f"{setting} can't be honoured: {managed[name]}.")
            if seen.setdefault(name, setting) != setting:
                raise ManifestError(f"{seen[name]} and {setting} set the same variable. Keep one.")


def _add_references(draft: DriverDraft) -> None:
    for prefix in (DRIVER_REFS, EXECUTOR_REFS):
        for name, reference in with_prefix(draft.conf, prefix).items():
            check_env(prefix + name, name, "")
            secret, _, key = reference.partition(":")
            if not secret or not key or ":" in key:
                raise ManifestError(f"{prefix}{name} must have the form secret-name:key.")
            if prefix == DRIVER_REFS:
                draft.add_env_from(name, {"secretKeyRef": {"name": secret, "key": key}})


def _add_driver_env(draft: DriverDraft) -> None:
    for name, value in with_prefix(draft.conf, DRIVER_ENV).items():
        draft.add_secret_env(name, value, key=f"driver-env.{name}", setting=_described(DRIVER_ENV, name))
        del draft.conf[DRIVER_ENV + name]


def _add_executor_env(draft: DriverDraft) -> None:
    # Spark would copy the properties into executor pods. With no executors, only they reach Python's workers.
    for name, value in with_prefix(draft.conf, EXECUTOR_ENV).items():
        check_env(EXECUTOR_ENV + name, name, value)
        if not is_local(draft.conf) and name not in _READ_AS_PROPERTIES:
            draft.secret.put(f"executor-env.{name}", value, setting=EXECUTOR_ENV + name)
            draft.conf[EXECUTOR_REFS + name] = f"{draft.secret.name}:executor-env.{name}"
            del draft.conf[EXECUTOR_ENV + name]


def _add_interpreters(draft: DriverDraft) -> None:
    python = draft.conf.get("spark.pyspark.python")
    if python:
        draft.add_env("PYSPARK_PYTHON", python)
    if driver_python := draft.conf.get("spark.pyspark.driver.python", python):
        draft.add_env("PYSPARK_DRIVER_PYTHON", driver_python)


def _described(prefix: str, name: str) -> str:
    return f"env_vars[{name!r}] ({prefix}{name})" if prefix == DRIVER_ENV else prefix + name
