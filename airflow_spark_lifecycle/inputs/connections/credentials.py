"""The variables and Spark properties that a list of connections gives a job."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from airflow_spark_lifecycle.inputs.connections.connection import Connection
from airflow_spark_lifecycle.inputs.connections.jdbc import DATABASES, database_values
from airflow_spark_lifecycle.inputs.connections.s3a import aws_values, check_not_meant_for_s3, s3a_conf
from airflow_spark_lifecycle.masking import secrets_in


@dataclass(frozen=True, slots=True)
class JobCredentials:
    secret_env: dict[str, str] = field(default_factory=dict, repr=False)
    """Variables for the driver and the executors. They may travel only in the run's Secret."""
    spark_conf: dict[str, str] = field(default_factory=dict)
    """It refers to those variables, and holds none of their values."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """What to mask, longest first. A host, a user or a region is not among them: that would garble the log."""


def credentials_of(connections: Sequence[Connection]) -> JobCredentials:
    env, owners = dict[str, str](), {"SPARK_USER": "Spark itself"}
    for connection in connections:
        for suffix, value in _values(connection).items():
            name = connection.variable(suffix)
            if name in owners:
                raise connection.error(f"it would set {name}, and so does {owners[name]}. Give it another id.")
            if "\0" in value:
                raise connection.error(f"{name} would hold a NUL character, which can't be handed to a process.")
            env[name], owners[name] = value, f"the connection {connection.conn_id!r}"
    secrets = {secret for connection in connections for secret in _secrets(connection) if secret.strip()}
    return JobCredentials(
        env,
        s3a_conf([each for each in connections if each.base_type == "aws"]),
        tuple(sorted(secrets, key=lambda each: (-len(each), each))),
    )


def _values(connection: Connection) -> dict[str, str]:
    if connection.base_type == "aws":
        values = aws_values(connection)
    elif connection.base_type in DATABASES:
        values = database_values(connection)
    else:
        check_not_meant_for_s3(connection)
        return _fields(connection)
    # To Airflow, a type such as `s3` or `mssql+pymssql` is one of its own, so a job may expect the fields too.
    return values if connection.conn_type == connection.base_type else _fields(connection) | values


def _fields(connection: Connection) -> dict[str, str]:
    fields = {
        "HOST": connection.host,
        "PORT": connection.port,
        "SCHEMA": connection.schema,
        "LOGIN": connection.login,
        "PASSWORD": connection.password,
        "EXTRA": json.dumps(connection.extra) if connection.extra else "",
    }
    return {suffix: value for suffix, value in fields.items() if value}


def _secrets(connection: Connection) -> Iterator[str]:
    values = _values(connection)
    for secret in (connection.password, values.get("PASSWORD", ""), *secrets_in(values)):
        # A job may print it as a part of a URL, or of JSON.
        yield from (secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1])
