"""Reads the end of a failed executor's log, at once: Spark deletes the pod within a second or two."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from airflow_spark_lifecycle.diagnosis.executor_failure import last_words
from airflow_spark_lifecycle.executors.executor import Executor
from airflow_spark_lifecycle.kube.api_errors import KubeError
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.logs import read_tail
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.masking import redact

READ_SECONDS = 5
_LINES_READ, _LINES_SHOWN, _LINE_LIMIT = 300, 60, 2000


async def show_failed_log(
    client: Client, namespace: str, executor: Executor, secrets: Sequence[str], task_log: TaskLog
) -> str | None:
    """Returns the line that tells most. The lines are shown now, since a trigger that restarts would lose them."""
    lines = deque[str](maxlen=_LINES_READ)

    def take(line: str) -> None:
        lines.append(redact(line, secrets)[:_LINE_LIMIT])

    with suppress(TimeoutError, KubeError):
        await read_tail(client, namespace, executor.name, executor.container, take, _LINES_READ, READ_SECONDS)
    for line in list(lines)[-_LINES_SHOWN:]:
        task_log.output(f"End of the log of {executor.name}, the first executor that failed", line)
    task_log.close_group()
    return last_words(lines)
