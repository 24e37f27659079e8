"""Asks Airflow for the connections that a task hands to its job, and for the values to mask in the job's output."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from asgiref.sync import sync_to_async

from airflow_spark_lifecycle import clock, compat
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.connections.connection import Connection, parse_extra
from airflow_spark_lifecycle.inputs.connections.credentials import JobCredentials, credentials_of
from airflow_spark_lifecycle.kube.credentials import DaemonThreads
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.masking import KnownSecrets
from airflow_spark_lifecycle.model import encrypted_secrets
from airflow_spark_lifecycle.model.stored import decode
from airflow_spark_lifecycle.model.task_variable import TaskVariable
from airflow_spark_lifecycle.model.wait_spec import WaitSpec

# Airflow or a secrets backend can hang.
_READ_SECONDS, _READERS_AT_ONCE = 60, 8
_readers: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()
TEST_VARIABLES: dict[str, TaskVariable] = {}
"""Airflow 2's `tasks test` must leave the real task's Variable alone, and runs its trigger in the same process."""


class MaskingError(Exception):
    """Airflow could not be asked."""


async def read_secrets(wait_spec: WaitSpec, masking_key: str | None) -> KnownSecrets | None:
    """Reads the values to mask. None if this Airflow doesn't have them."""
    if masking_key is None and not wait_spec.options.connections:
        return KnownSecrets()
    seconds = clock.half_way_to(wait_spec.deadline, at_most=_READ_SECONDS) or _READ_SECONDS
    readers = _readers.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_READERS_AT_ONCE))
    read = sync_to_async(_read, thread_sensitive=False, executor=DaemonThreads())
    try:
        async with asyncio.timeout(seconds), readers:
            # It is not cancelled, since it may be in the middle of a message to Airflow.
            return await asyncio.shield(read(masking_key, wait_spec.options.connections))
    except Exception as error:
        why = str(error) or f"no answer within {seconds:.0f} s"
        raise MaskingError(f"Could not ask Airflow what to mask in the job's output: {why}") from None


def _read(masking_key: str | None, connections: Sequence[str]) -> KnownSecrets | None:
    if masking_key is None:
        secrets = job_credentials(connections).secrets
        return KnownSecrets(secrets, secrets)
    key = encrypted_secrets.variable_of(masking_key)
    variable = TEST_VARIABLES.get(key) or decode(compat.get_variable(key), TaskVariable.from_json)
    return encrypted_secrets.decrypt(variable.secrets if variable else (), masking_key)


class SecretsInTask:
    """For a task's own process. It goes on without the job's output if it must, since nobody else will wait."""

    def __init__(self, task_log: TaskLog) -> None:
        self._task_log = task_log
        self.by_key: dict[str | None, KnownSecrets | None] = {}

    async def read(self, wait_spec: WaitSpec, masking_key: str | None) -> KnownSecrets | None:
        if self.by_key.get(masking_key) is None:
            try:
                secrets = self.by_key[masking_key] = await read_secrets(wait_spec, masking_key)
            except MaskingError as error:
                self._task_log.warning(str(error))
                return None
            for secret in secrets.masked if secrets else ():
                compat.mask_secret(secret)
        return self.by_key[masking_key]


def job_credentials(conn_ids: Sequence[str] | None) -> JobCredentials:
    """Reads these connections, and blocks. For an id that Airflow doesn't know, it raises Airflow's own error."""
    if conn_ids is None:
        return JobCredentials()
    if not isinstance(conn_ids, list | tuple) or not all(isinstance(each, str) and each for each in conn_ids):
        raise ManifestError("connections must be a list of connection ids, such as ['lake', 'warehouse'].")
    return credentials_of([_connection(conn_id) for conn_id in dict.fromkeys(conn_ids)])


def _connection(conn_id: str) -> Connection:
    stored = compat.BaseHook.get_connection(conn_id)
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
