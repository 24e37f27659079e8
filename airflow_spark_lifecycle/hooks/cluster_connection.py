"""Reads the connection that says which cluster to use, and refuses what `KubernetesHook` would ignore.

Whatever the hook ignores, it makes up for with the credentials that it finds around it, which may be another cluster's.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from airflow.configuration import ensure_secrets_loaded, get_custom_secret_backend

from airflow_spark_lifecycle import compat
from airflow_spark_lifecycle.hooks import DEFAULT_CONN_ID
from airflow_spark_lifecycle.inputs.connections import keys
from airflow_spark_lifecycle.inputs.connections.connection import parse_extra
from airflow_spark_lifecycle.kube.api_errors import InvalidConnection, Unauthorized

_AIRFLOW = "Airflow's API or database"
_OLD_PREFIX = "extra__kubernetes__"


def read_extra(conn_id: str | None) -> dict[str, Any]:
    """Reads and checks the connection's extra, and blocks. None means the default one, which need not exist."""
    if conn_id == "":
        raise InvalidConnection("kubernetes_conn_id is empty, as when its template renders nothing. Name a connection.")
    conn_id = conn_id or DEFAULT_CONN_ID
    stored = _default_connection() if conn_id == DEFAULT_CONN_ID else compat.BaseHook.get_connection(conn_id)
    if stored is None:
        return {}
    if (written := parse_extra(stored.extra)) is None:
        raise refusal(conn_id, "its extra is not a JSON object.")
    compat.mask_secret(written)
    extra = {key.removeprefix(_OLD_PREFIX): written.get(key.removeprefix(_OLD_PREFIX), written[key]) for key in written}
    names_cluster = any(extra.get(key) for key in ("in_cluster", "kube_config", "kube_config_path"))
    if (stored.conn_type or "kubernetes").lower() not in ("kubernetes", "generic") and not names_cluster:
        raise refusal(conn_id, f"its type is {stored.conn_type}. Name a connection of type kubernetes.")
    if ignored := [name for name in ("host", "port", "login", "password") if getattr(stored, name)]:
        raise refusal(conn_id, f"its {', '.join(ignored)} would be ignored. Only a kubeconfig can hold those.")
    if problem := keys.KUBERNETES.problem(extra):
        raise refusal(conn_id, problem)
    return extra


def refusal(conn_id: str | None, problem: str) -> InvalidConnection:
    return InvalidConnection(f"The connection {conn_id or DEFAULT_CONN_ID!r} can't be used for Kubernetes: {problem}")


def _default_connection() -> Any:
    """Finds the default connection. Airflow alone passes over a source that fails, and finds none or an empty one."""
    if (found := _look_up_default()) is not None and parse_extra(found.extra) != {}:
        return found
    with _must_answer("The secrets backend"):
        backend = get_custom_secret_backend(True) if compat.AIRFLOW_V_3_0_PLUS else get_custom_secret_backend()
        if backend is not None and (answer := backend.get_connection(conn_id=DEFAULT_CONN_ID)):
            return answer
    _check_environment()
    if found is not None:
        return found
    with _must_answer(_AIRFLOW):
        compat.get_variable(DEFAULT_CONN_ID)  # Only to see that it answers. Reading a connection hides that.
    return _look_up_default()


def _check_environment() -> None:
    backend = next(each for each in ensure_secrets_loaded() if type(each).__name__ == "EnvironmentVariablesBackend")
    try:
        backend.get_connection(conn_id=DEFAULT_CONN_ID)
    except Exception:
        raise refusal(DEFAULT_CONN_ID, "Airflow can't parse AIRFLOW_CONN_KUBERNETES_DEFAULT.") from None


def _look_up_default() -> Any:
    with _must_answer(_AIRFLOW), suppress(compat.AirflowNotFoundException):
        return compat.BaseHook.get_connection(DEFAULT_CONN_ID)
    return None


@contextmanager
def _must_answer(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Unauthorized(
            f"{source} failed with {type(error).__name__}, so there is no telling which cluster {DEFAULT_CONN_ID!r} "
            'means. For the cluster that Airflow runs in, make that connection, with {"in_cluster": true}.'
        ) from None
