"""Reads the Airflow connections that a task hands to its job. Their providers need not be installed."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_spark_lifecycle.compat import BaseHook
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.connections.connection import Connection, parse_extra
from airflow_spark_lifecycle.inputs.connections.credentials import JobCredentials, credentials_of


def job_credentials(conn_ids: Sequence[str] | None) -> JobCredentials:
    """It blocks. For an id that Airflow doesn't know, it raises Airflow's own error."""
    if conn_ids is None:
        return JobCredentials()
    if not isinstance(conn_ids, list | tuple) or not all(isinstance(each, str) and each for each in conn_ids):
        raise ManifestError("connections must be a list of connection ids, such as ['lake', 'warehouse'].")
    return credentials_of([_read(conn_id) for conn_id in dict.fromkeys(conn_ids)])


def _read(conn_id: str) -> Connection:
    stored = BaseHook.get_connection(conn_id)
    if (extra := parse_extra(stored.extra)) is None:
        raise Connection(conn_id).error("its extra is not a JSON object.")
    return Connection(
        conn_id,
        conn_type=(stored.conn_type or "").lower(),
        host=(stored.host or "").strip(),
        port=str(stored.port or ""),
        schema=str(stored.schema or ""),
        login=str(stored.login or ""),
        password=str(stored.password or ""),
        extra=extra,
    )
