"""Stores the report of a job that still runs in an XCom, for the Spark tab.

Airflow's supervisor does nothing else while it stores one, so all the tasks of a triggerer take turns.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable

from asgiref.sync import sync_to_async

from airflow_spark_lifecycle import compat, settings
from airflow_spark_lifecycle.lifecycle.observer import Observer
from airflow_spark_lifecycle.lifecycle.task_log import SILENT, TaskLog
from airflow_spark_lifecycle.model.observed_state import ObservedState
from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.model.wait_spec import WaitSpec
from airflow_spark_lifecycle.report.fields import progress_report, state_of
from airflow_spark_lifecycle.report.metrics_reader import SparkMetricsReader
from airflow_spark_lifecycle.report.prices import read_prices
from airflow_spark_lifecycle.report.turns import Turns
from airflow_spark_lifecycle.report.usage import Usage
from airflow_spark_lifecycle.report.usage_recorder import UsageRecorder

PROGRESS_KEY = "spark_lifecycle_progress"

# A job's first changes come close together.
_FIRST_SECONDS = 2
_turns = Turns()


class ProgressWriter(Observer):
    """Writes only after a change, and then no more often than `[spark_lifecycle] progress_seconds`."""

    __slots__ = (
        *("_context", "_earlier", "_has_warned", "_is_closed", "_is_due", "_metrics", "_next_at", "_push", "_seen"),
        *("_task_log", "_timer", "_usage", "_wait_spec"),
    )

    def __init__(
        self,
        wait_spec: WaitSpec,
        usage: UsageRecorder,
        metrics: SparkMetricsReader | None,
        push: Callable[[str, Json], object],
        task_log: TaskLog,
    ) -> None:
        self._wait_spec, self._usage, self._metrics, self._push = wait_spec, usage, metrics, push
        self._task_log = task_log
        # Airflow finds a line's task log by the context.
        self._context = contextvars.copy_context()
        self._timer: asyncio.TimerHandle | None = None
        self._next_at = 0.0
        self._seen: object = None
        self._is_due = self._is_closed = self._has_warned = False
        usage.on_change = self._on_change
        if metrics is not None:
            metrics.on_change = self._on_change

    async def waiting(self, observed: ObservedState) -> None:
        """Our own annotations wake the wait too, and are no news."""
        driver = self._usage.driver
        if (seen := (driver and driver.uid, state_of(driver), self._usage.problem)) != self._seen:
            self._seen = seen
            self._on_change()

    def close(self) -> None:
        self._is_closed, self._usage.on_change = True, None
        if self._timer is not None:
            self._timer.cancel()
        _turns.discard(self._write)

    async def _write(self) -> None:
        self._is_due, self._timer = False, None
        try:
            self._next_at = asyncio.get_running_loop().time() + settings.seconds("progress_seconds")
            if (usage := self._usage.usage(is_over=False)) is not None:
                await sync_to_async(self._send)(self._report(usage))
        except Exception as error:
            if not (self._has_warned or self._is_closed):
                self._has_warned = True
                self._context.copy().run(self._task_log.warning, f"The Spark tab may fall behind: {error!r}")

    def _report(self, usage: Usage) -> Json:
        metrics, problem = self._metrics.latest if self._metrics else None, self._usage.problem
        return progress_report(
            self._wait_spec,
            self._usage.driver,
            problem and compat.masked(problem),
            usage.with_texts(compat.masked),
            metrics and metrics.with_texts(compat.masked),
            read_prices(SILENT.warning),
        )

    def _send(self, report: Json) -> None:
        if not self._is_closed:
            self._push(PROGRESS_KEY, report)

    def _on_change(self) -> None:
        if not (self._is_due or self._is_closed):
            self._is_due, loop = True, asyncio.get_running_loop()
            self._timer = loop.call_at(max(self._next_at, loop.time() + _FIRST_SECONDS), _turns.add, self._write)
