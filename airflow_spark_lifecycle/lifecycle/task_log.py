"""The task log: a short timeline, with containers' output in collapsible groups."""

from __future__ import annotations

import logging
from typing import Any, Protocol

from airflow_spark_lifecycle.model.stored import storable
from airflow_spark_lifecycle.spark.log import level_of

_METHODS = {logging.INFO: "info", logging.WARNING: "warning", logging.ERROR: "error"}


class Logger(Protocol):
    def info(self, message: str, /, *args: Any) -> Any: ...

    def warning(self, message: str, /, *args: Any) -> Any: ...

    def error(self, message: str, /, *args: Any) -> Any: ...


class TaskLog:
    """Writes each line at once, as a worker may. A trigger's lines have to queue: see `QueuedTaskLog`."""

    __slots__ = ("_group", "_log")

    def __init__(self, log: Logger) -> None:
        self._log = log
        self._group: str | None = None

    def info(self, text: str) -> None:
        self.close_group()
        self._write(logging.INFO, _escape_markers(text))

    def warning(self, text: str) -> None:
        self.close_group()
        self._write(logging.WARNING, _escape_markers(text))

    def output(self, group: str, line: str) -> None:
        if group != self._group:
            self.close_group()
            self._write(logging.INFO, f"::group::{group}")
            self._group = group
        self._write(level_of(line), _escape_markers(line))

    def close_group(self) -> None:
        if self._group is not None:
            self._group = None
            self._write(logging.INFO, "::endgroup::")

    def has_room(self) -> bool:
        """Whether to give it more of a container's output now."""
        return True

    async def wait_for_room(self) -> None:
        pass

    async def wait_until_stored(self) -> None:
        """Waits until every line given so far is in the task's log file."""

    def hurry(self) -> None:
        """Asks for priority, because the task's outcome now waits for these lines."""

    def _write(self, level: int, text: str) -> None:
        getattr(self._log, _METHODS[level])("%s", storable(text))


SILENT = TaskLog(logging.Logger("silent", logging.CRITICAL))
"""Discards everything."""


def _escape_markers(text: str) -> str:
    # Airflow's log viewer takes these markers for commands wherever they stand in a line.
    return text.replace("::group::", ":: group ::").replace("::endgroup::", ":: endgroup ::")
