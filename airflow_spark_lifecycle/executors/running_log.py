"""Reads a running driver's log when there is reason to think that the job is stuck, and otherwise sends no request."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.executors.driver_activity import DriverActivity
from airflow_spark_lifecycle.kube.api_errors import Forbidden, KubeError
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.logs import LogReader
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.masking import mask
from airflow_spark_lifecycle.model.driver import Driver

_LINES, _READ_SECONDS = 2000, 15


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
        self._reader.skip_to_last(_LINES)
        try:
            async with asyncio.timeout(_READ_SECONDS):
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
