"""The observers that measure a job, the same in a trigger and on a worker."""

from __future__ import annotations

from collections.abc import Callable

from airflow_spark_lifecycle import compat, settings
from airflow_spark_lifecycle.lifecycle.observers import Observer
from airflow_spark_lifecycle.lifecycle.observers.driver_log import DriverLogs
from airflow_spark_lifecycle.lifecycle.observers.spark_metrics import SparkMetricsReader
from airflow_spark_lifecycle.lifecycle.observers.usage import UsageRecorder
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.model.outcome import Outcome
from airflow_spark_lifecycle.model.report import final_report
from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.model.wait_spec import WaitRole, WaitSpec
from airflow_spark_lifecycle.triggers.progress import ProgressWriter

REPORT_KEY = "report"


class Measurement:
    """Of one application. It outlives a wait, so that a second wait in the same process goes on counting."""

    __slots__ = ("_metrics", "_task_log", "_wait_spec", "usage")

    def __init__(self, wait_spec: WaitSpec, logs: DriverLogs, task_log: TaskLog) -> None:
        self._wait_spec, self._task_log = wait_spec, task_log
        self.usage = UsageRecorder(writes_notes=wait_spec.role is WaitRole.MANAGER)
        self._metrics = SparkMetricsReader(logs, task_log) if wait_spec.options.spark_metrics else None

    def observers(self, push: Callable[[str, Json], object] | None) -> list[Observer]:
        """For one wait, after its `DriverLogs`. `push` stores an XCom."""
        observers: list[Observer] = [self.usage, *filter(None, [self._metrics])]
        if push is not None and compat.HAS_TASK_TABS and settings.text("progress_seconds") != "0":
            observers.append(ProgressWriter(self._wait_spec, self.usage, self._metrics, push, self._task_log))
        return observers

    def report_so_far(self, outcome: Outcome) -> Json | None:
        """For a task that is killed."""
        if (usage := self.usage.usage(is_over=True)) is None:
            return None
        metrics = self._metrics.latest if self._metrics else None
        usage, metrics = usage.with_texts(compat.masked), metrics and metrics.with_texts(compat.masked)
        return final_report(self._wait_spec, outcome, usage, metrics, settings.prices(self._task_log.warning))
