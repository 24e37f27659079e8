"""Pauses between retries, and says when they amount to an outage."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable

from airflow_spark_lifecycle.kube.api_errors import Unavailable, WriteNotApplied

_FIRST_SECONDS = 0.2
_LONGEST_SECONDS = 15.0
_WRITE_TRIES = 10
# A job has to be stopped even while its operator changes the application many times a second.
DELETE_TRIES = 30
_WRITE_TRIES_WITHOUT_PAUSE = 3
# Load balancers cut long connections all the time, so one failure is no outage yet.
_FAILURES_IN_A_ROW = 2
_REMINDER_SECONDS, _ERRORS_BETWEEN_REMINDERS = 300, 3


class Backoff:
    """Exponential backoff, with jitter so that clients that failed together don't retry together."""

    def __init__(self, longest: float = _LONGEST_SECONDS) -> None:
        self._longest = longest
        self._next = _FIRST_SECONDS

    def next_seconds(self) -> float:
        seconds = self._next * random.uniform(1, 2)
        self._next = min(self._next * 2, self._longest)
        return seconds

    async def pause(self, at_least: float = 0) -> None:
        await asyncio.sleep(max(self.next_seconds(), at_least))

    def reset(self) -> None:
        self._next = _FIRST_SECONDS


class WriteTries:
    """Counts, delays and limits the retries of a write that conflicts, or that a mutating webhook undoes."""

    def __init__(self, limit: int = _WRITE_TRIES) -> None:
        self._limit, self.made, self._backoff = limit, 0, Backoff(longest=0.5)

    @property
    def are_used_up(self) -> bool:
        return self.made >= self._limit

    def count(self) -> None:
        """Count a try without pausing. Raises `WriteNotApplied` if none is left."""
        if self.are_used_up:
            raise WriteNotApplied(f"a write conflicted, or was undone, {self._limit} times in a row")
        self.made += 1

    async def begin_next(self) -> None:
        """Count a try and pause. Call it before reading the object again, or the pause would make that read stale."""
        self.count()
        # A conflict is ordinary, and the next try usually wins.
        if self.made > _WRITE_TRIES_WITHOUT_PAUSE:
            await self._backoff.pause()


class OutageReporter:
    """Reports an outage when it begins, when its error changes, now and then while it lasts, and when it is over."""

    def __init__(self, report: Callable[[Unavailable | None], None]) -> None:
        # `report` gets the latest error, or None once the API server answers again.
        self._report = report
        self._failures, self._remind_at = 0, 0.0
        self._texts: list[str] = []
        self.reported: Unavailable | None = None

    def failed(self, error: Unavailable) -> None:
        now = asyncio.get_running_loop().time()
        self._failures += 1
        if self._failures < _FAILURES_IN_A_ROW:
            return
        if self.reported is None or now >= self._remind_at:
            self._texts, self._remind_at = [], now + _REMINDER_SECONDS
        if str(error) not in self._texts and len(self._texts) < _ERRORS_BETWEEN_REMINDERS:
            self._texts.append(str(error))
            self.reported = error
            self._report(error)

    def answered(self) -> None:
        was_reported, self.reported, self._failures = self.reported is not None, None, 0
        if was_reported:
            self._report(None)
