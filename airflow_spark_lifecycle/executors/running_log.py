"""Reads a running job's logs when there is reason to: a failed executor's, and that of a driver that seems stuck."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.diagnosis.executor_failure import last_words
from airflow_spark_lifecycle.executors.driver_activity import DriverActivity
from airflow_spark_lifecycle.executors.executor import Executor
from airflow_spark_lifecycle.kube.api_errors import Forbidden, KubeError
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.logs import LogReader, read_tail
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.masking import mask, redact
from airflow_spark_lifecycle.model.driver import Driver

_DRIVER_LINES, _DRIVER_SECONDS = 2000, 15
READ_SECONDS = 5
_LINES_READ, _LINES_SHOWN, _LINE_LIMIT = 300, 60, 2000


class RunningLog:
    """Each read goes on from the one before, but takes only the last lines of what is new."""

    def __init__(self, client: Client, driver: Driver, secrets: Sequence[str], task_log: TaskLog) -> None:
        self.activity = activity = DriverActivity(secrets)
        self.is_forbidden = False
        self._task_log = task_log
        self._reader: LogReader = LogReader(
            client,
            driver.ref.namespace or "",
            driver.name,
            driver.container,
            on_line=lambda line: activity.read(mask(line, secrets), lambda: self._reader.cursor.time),
            on_gap=lambda seconds: activity.skip(),
        )

    async def catch_up(self) -> bool:
        """Returns whether it got to the last line."""
        if self.is_forbidden:
            return False
        self._reader.skip_to_last(_DRIVER_LINES)
        try:
            async with asyncio.timeout(_DRIVER_SECONDS):
                await self._reader.read(follow=False)
        except Forbidden as error:
            self.is_forbidden = True
            self._task_log.warning(f"Refused executors, and a driver that outlives Spark, will go unnoticed: {error}")
        except (TimeoutError, KubeError):
            pass
        else:
            self.activity.caught_up(clock.now())
            return True
        return False


async def show_failed_log(
    client: Client, namespace: str, executor: Executor, secrets: Sequence[str], task_log: TaskLog
) -> str | None:
    """Shows the end of a failed executor's log, and returns the line that tells most."""
    # At once: Spark deletes the pod within a second or two, and a trigger that restarts would lose the lines.
    lines = deque[str](maxlen=_LINES_READ)

    def take(line: str) -> None:
        lines.append(redact(line, secrets)[:_LINE_LIMIT])

    with suppress(TimeoutError, KubeError):
        await read_tail(client, namespace, executor.name, executor.container, take, _LINES_READ, READ_SECONDS)
    for line in list(lines)[-_LINES_SHOWN:]:
        task_log.output(f"End of the log of {executor.name}, the first executor that failed", line)
    task_log.close_group()
    return last_words(lines)
