"""The task log: a short timeline, with containers' output in collapsible groups."""

from __future__ import annotations

import logging
from typing import Any, Protocol


class Logger(Protocol):
    def info(self, message: str, /, *args: Any) -> Any: ...

    def warning(self, message: str, /, *args: Any) -> Any: ...


class Journal:
    __slots__ = ("_group", "_log")

    def __init__(self, log: Logger) -> None:
        self._log = log
        self._group: str | None = None

    def note(self, text: str) -> None:
        self.close_group()
        self._log.info("%s", _inert(text))

    def warn(self, text: str) -> None:
        self.close_group()
        self._log.warning("%s", _inert(text))

    def output(self, group: str, line: str) -> None:
        if group != self._group:
            self.close_group()
            self._log.info("::group::%s", group)
            self._group = group
        self._log.info("%s", _inert(line))

    def close_group(self) -> None:
        if self._group is not None:
            self._group = None
            self._log.info("::endgroup::")


SILENT = Journal(logging.Logger("silent", logging.CRITICAL))
"""For looks that are nobody's timeline."""


def _inert(text: str) -> str:
    """Airflow's log viewer takes these markers for commands wherever they stand in a line."""
    return text.replace("::group::", ":: group ::").replace("::endgroup::", ":: endgroup ::")
