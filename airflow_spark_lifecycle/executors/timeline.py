"""Decides when the task log gets a line about the executors, so that a thousand of them take only a few."""

from __future__ import annotations

from collections.abc import Collection

from airflow_spark_lifecycle.diagnosis.losses import describe_lost
from airflow_spark_lifecycle.executors.executor import Executor, Phase
from airflow_spark_lifecycle.executors.tracker import ExecutorTracker
from airflow_spark_lifecycle.model.pace import Pace
from airflow_spark_lifecycle.model.stored import Time

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10, 3600


class ExecutorTimeline:
    """A new reason to wait or kind of loss is told at once. New counts wait for a pause, which doubles."""

    __slots__ = ("_last", "_pace", "_told", "due_at")

    def __init__(self) -> None:
        self._last = ""
        self._told: frozenset[str] = frozenset()
        self._pace = Pace(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self.due_at: Time | None = None
        """When a line that has been held back may be written."""

    def line(self, tracker: ExecutorTracker, refusal: str | None, now: Time) -> str | None:
        executors, self.due_at = tracker.executors.values(), None
        news = {each.waiting.reason for each in executors if each.is_pending and each.waiting}
        news |= {*tracker.lost, *(["refused"] if refusal else ())}
        news |= {"running"} if any(each.phase is Phase.RUNNING for each in executors) else set()
        if not (news or self._told) or (text := _summary(tracker, refusal)) == self._last:
            return None
        if news <= self._told:
            if not self._pace.is_due(now):
                self.due_at = self._pace.due_at
                return None
            self._pace.double()
        self._pace.pause(now)
        self._last, self._told = text, self._told | news
        return text

    def last_line(self, tracker: ExecutorTracker) -> str | None:
        """The line for the end of the wait: the losses, if they have not all been told."""
        return f"Executors: {_lost(tracker)}." if tracker.lost and _lost(tracker) not in self._last else None


def what_is_lacking(tracker: ExecutorTracker, refusal: str | None) -> str | None:
    """Sums up the executors, if one of them has a reason for not running."""
    is_held_up = any(each.is_pending and each.waiting for each in tracker.executors.values())
    return _summary(tracker, refusal) if is_held_up or refusal else None


def _summary(tracker: ExecutorTracker, refusal: str | None) -> str:
    executors = tracker.executors.values()
    parts = [f"{sum(each.phase is Phase.RUNNING for each in executors):,} running"]
    parts += filter(None, (_pending(executors, phase) for phase in (Phase.STARTING, Phase.UNSCHEDULED)))
    parts += [f"more are refused ({refusal})"] if refusal else []
    return f"Executors: {', '.join([*parts, _lost(tracker)] if tracker.lost else parts)}."


def _pending(executors: Collection[Executor], phase: Phase) -> str | None:
    pending = [each for each in executors if each.phase is phase]
    why = next((f" ({each.waiting})" for each in reversed(pending) if each.waiting), "")
    return f"{len(pending):,} {phase}{why}" if pending else None


def _lost(tracker: ExecutorTracker) -> str:
    last = tracker.last_loss
    latest = f"; the last was executor {last.executor}: {last.reason}" if last else ""
    return f"{tracker.lost.total():,} lost ({describe_lost(tracker.lost)}{latest})"
