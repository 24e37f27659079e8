"""Stores the report of a job that still runs in an XCom, for the Spark tab.

Airflow's supervisor does nothing else while it stores one, so all the tasks of a triggerer take turns.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable
from dataclasses import dataclass, field

from asgiref.sync import sync_to_async

from airflow_spark_lifecycle import compat, settings
from airflow_spark_lifecycle.lifecycle.observer import Observer
from airflow_spark_lifecycle.lifecycle.task_log import SILENT, TaskLog
from airflow_spark_lifecycle.model.observed_state import ObservedState
from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.model.wait_spec import WaitSpec
from airflow_spark_lifecycle.report.fields import progress_report, state_of
from airflow_spark_lifecycle.report.measured_run import Prices
from airflow_spark_lifecycle.report.metrics_reader import SparkMetricsReader
from airflow_spark_lifecycle.report.turns import Turns
from airflow_spark_lifecycle.report.usage import Usage
from airflow_spark_lifecycle.report.usage_recorder import UsageRecorder

PROGRESS_KEY = "spark_lifecycle_progress"

# A job's first changes come close together.
_FIRST_SECONDS = 2
_turns = Turns()


@dataclass(slots=True, eq=False, repr=False)
class ProgressWriter(Observer):
    """Writes only after a change, and then no more often than `[spark_lifecycle] progress_seconds`."""

    _wait_spec: WaitSpec
    _usage: UsageRecorder
    _metrics: SparkMetricsReader | None
    _push: Callable[[str, Json], object]
    _task_log: TaskLog
    # Airflow finds a line's task log by the context.
    _context: contextvars.Context = field(default_factory=contextvars.copy_context)
    _timer: asyncio.TimerHandle | None = None
    _next_at: float = 0
    _seen: object = None
    _is_due: bool = False
    _is_closed: bool = False
    _has_warned: bool = False

    def __post_init__(self) -> None:
        self._usage.on_change = self._on_change
        if self._metrics is not None:
            self._metrics.on_change = self._on_change

    async def waiting(self, observed: ObservedState) -> None:
        # Our own annotations wake the wait too, and are no news.
        driver = self._usage.driver
        if (seen := (driver and driver.uid, state_of(driver), self._usage.problem)) != self._seen:
            self._seen = seen
            self._on_change()

    def close(self) -> None:
        self._is_closed, self._usage.on_change = True, lambda: None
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
            Prices.read(settings.text, SILENT.warning),
        )

    def _send(self, report: Json) -> None:
        if not self._is_closed:
            self._push(PROGRESS_KEY, report)

    def _on_change(self) -> None:
        if not (self._is_due or self._is_closed):
            self._is_due, loop = True, asyncio.get_running_loop()
            self._timer = loop.call_at(max(self._next_at, loop.time() + _FIRST_SECONDS), _turns.add, self._write)
