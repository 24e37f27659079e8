"""Reads the end of a failed driver's log for the diagnosis, whether or not the task log gets a copy of it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.diagnosis.driver_failure import LOG_MAY_EXPLAIN
from airflow_spark_lifecycle.diagnosis.findings import LogFindings
from airflow_spark_lifecycle.diagnosis.log_scanner import LogScanner
from airflow_spark_lifecycle.kube.api_errors import KubeError, Unavailable
from airflow_spark_lifecycle.kube.backoff import Backoff
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.logs import read_tail
from airflow_spark_lifecycle.lifecycle.observer import Observer
from airflow_spark_lifecycle.lifecycle.result import MonitorResult
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.masking import mask, redact
from airflow_spark_lifecycle.model.driver import Driver
from airflow_spark_lifecycle.model.observed_state import ObservedState
from airflow_spark_lifecycle.model.stored import Time

# Spark can log a stack trace for each running task after the job's own.
_LINES = 5000
_READ_SECONDS, _BRIEF_SECONDS = 15, 2
# A relaunch can depend on this read. The pauses between so many tries fit into `_READ_SECONDS`.
_TRIES = 6


async def scan_end(client: Client, namespace: str, pod: str, container: str, secrets: Sequence[str]) -> LogScanner:
    """Scans a log's last lines. Raises unless it got to the very last, since an earlier part would mislead."""
    scanner = LogScanner()
    await read_tail(
        client, namespace, pod, container, lambda line: scanner.read(mask(line, secrets)), _LINES, _READ_SECONDS
    )
    return scanner


class LogEndReader(Observer):
    """It reads as soon as a driver has failed, because some Spark operators delete the pod, and so its log, at once."""

    def __init__(self, task_log: TaskLog, finish_by: Time | None, worker_reads_rest: Callable[[], bool]) -> None:
        self._task_log, self._finish_by, self._worker_reads_rest = task_log, finish_by, worker_reads_rest
        self._pod_uid: str | None = None
        self._secrets: Sequence[str] = ()
        self._reading: asyncio.Task[LogScanner | str] | None = None

    def changed(self, client: Client, observed: ObservedState) -> None:
        if not observed.attempts or (attempt := observed.attempts[-1]).pod_uid == self._pod_uid:
            return
        self.close()
        driver = observed.driver_of(attempt)
        if driver is not None and attempt.end_state.cause in LOG_MAY_EXPLAIN:
            self._pod_uid, self._secrets = driver.uid, observed.secrets
            self._reading = asyncio.create_task(self._read(client, observed.target.namespace, driver))

    async def before_release(self, driver: Driver) -> None:
        if self._reading is not None and driver.uid == self._pod_uid:
            await asyncio.wait([self._reading], timeout=_BRIEF_SECONDS)

    async def finished(self, result: MonitorResult, staying: frozenset[str]) -> MonitorResult:
        findings, is_read_later = result.get(LogFindings) or LogFindings(), self._worker_reads_rest()
        if self._reading is None or findings.explains_the_end:
            return result
        # A worker that copies the rest of the log can also read its end.
        seconds = _BRIEF_SECONDS if is_read_later else _READ_SECONDS
        await asyncio.wait([self._reading], timeout=clock.half_way_to(self._finish_by, at_most=seconds))
        scanned = self._reading.result() if self._reading.done() else "no answer"
        if isinstance(scanned, LogScanner):
            found = scanned.findings(result.outcome.exit_code, self._secrets)
            return result.adding(found if found.explains_the_end else findings or found)
        if not (findings or is_read_later):
            self._task_log.warning(redact(f"The driver's log could not be read for a diagnosis: {scanned}"))
        return result

    def close(self) -> None:
        if self._reading is not None:
            self._reading.cancel()
        self._reading = self._pod_uid = None

    async def _read(self, client: Client, namespace: str, driver: Driver) -> LogScanner | str:
        """Returns the reason if it can't."""
        backoff, tries_left = Backoff(), _TRIES
        while True:
            try:
                return await scan_end(client, namespace, driver.name, driver.container, self._secrets)
            except (TimeoutError, KubeError) as error:
                tries_left -= 1
                if not tries_left or not isinstance(error, Unavailable):
                    return str(error) or "no answer"
            await backoff.pause()
