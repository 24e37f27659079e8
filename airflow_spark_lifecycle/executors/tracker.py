"""Remembers what the watch has shown of one driver's executors, since Spark deletes a dead one within seconds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from airflow_spark_lifecycle.diagnosis.losses import ExecutorReport, Loss, LossKind
from airflow_spark_lifecycle.executors.executor import STARTED_SECONDS, Executor, Phase
from airflow_spark_lifecycle.model.identity import digest
from airflow_spark_lifecycle.model.outcome import Cause
from airflow_spark_lifecycle.model.stored import Json, Time, after, encode, format_time, parse_time

# Every job is without executors for a while, as it starts and as it ends.
WARNING_SECONDS = 30
_LOSSES_KEPT, _LOSSES_STORED = 50, 10


@dataclass(frozen=True, slots=True)
class Crashes:
    """Executors that have crashed at their start, one after another, with none that got further in between."""

    count: int
    first_at: Time
    last: Loss


@dataclass(frozen=True, slots=True)
class ExecutorAnnotation:
    """An annotation of the driver, from which the next wait goes on. It has nothing from any container's log."""

    report: ExecutorReport = field(default_factory=ExecutorReport)
    stalled_since: Mapping[Cause, Time] = field(default_factory=dict)
    pending: str = ""
    """A hash of the pods that were pending. If others are now, an executor may have run meanwhile."""

    def encode(self) -> str:
        report = self.report.to_json()
        since = {cause.value: format_time(moment) for cause, moment in self.stalled_since.items()}
        return encode({"losses": report["losses"], "lost": report["lost"], "since": since, "pending": self.pending})

    @classmethod
    def from_json(cls, data: Json) -> ExecutorAnnotation:
        since = {Cause(cause): parse_time(text) for cause, text in (data.get("since") or {}).items()}
        known = {cause: moment for cause, moment in since.items() if moment is not None}
        return cls(ExecutorReport.from_json(data), known, str(data.get("pending") or ""))


NO_ANNOTATION = ExecutorAnnotation()


class ExecutorTracker:
    """Its size depends on how many executors there are, and not on how many there have been."""

    __slots__ = ("_annotation", "_losses", "crashes", "executors", "has_had_any", "lost", "stalled_since")

    def __init__(self, annotation: ExecutorAnnotation = NO_ANNOTATION) -> None:
        self.executors: dict[str, Executor] = {}
        self.lost = Counter(annotation.report.lost)
        self.crashes: Crashes | None = None
        self.stalled_since: dict[Cause, Time] = {}
        self.has_had_any = bool(self.lost)
        self._losses = {each.executor: each for each in annotation.report.losses}
        self._annotation = annotation

    @property
    def last_loss(self) -> Loss | None:
        return next(reversed(self._losses.values()), None)

    def listed(self, executors: Iterable[Executor]) -> None:
        before, self.executors = self.executors, {}
        annotation, self._annotation = self._annotation, NO_ANNOTATION
        last = self.last_loss if annotation.report else None
        for each in sorted(executors, key=lambda each: each.loss.at if each.loss else each.since):
            # Spark can be told to keep dead executors, and the wait that wrote the annotation has counted those.
            if last and each.loss and each.loss.at < last.at:
                self.executors[each.uid] = each
            elif each.uid in before:
                self.executors[each.uid] = before[each.uid]
            self.changed(each)
        if before and before.keys().isdisjoint(self.executors):
            self.stalled_since.clear()  # One of them may have run while the watch was broken.
        if annotation.stalled_since and annotation.pending == self._pending():
            self.stalled_since = dict(annotation.stalled_since)

    def changed(self, executor: Executor) -> None:
        known, loss = self.executors.get(executor.uid), executor.loss
        if known is None and (earlier := self._losses.get(executor.id)) and earlier.at < executor.since:
            del self._losses[executor.id]  # Each SparkContext of a driver numbers its executors from 1.
        if known is not None and known.loss is not None:
            executor = replace(executor, loss=known.loss)
        elif loss is not None and loss.executor not in self._losses:
            self._count(loss)
        elif known is not None and known.phase is Phase.RUNNING and not executor.is_live:
            self.crashes = None
        self.executors[executor.uid], self.has_had_any = executor, True
        if executor.phase is Phase.RUNNING:
            self.stalled_since.clear()

    def removed(self, executor: Executor) -> None:
        self.changed(executor)
        del self.executors[executor.uid]

    def notice_time(self, now: Time) -> None:
        running = (each for each in self.executors.values() if each.phase is Phase.RUNNING)
        if self.crashes and any(now.timestamp() - each.since.timestamp() >= STARTED_SECONDS for each in running):
            self.crashes = None

    def report(self, including: str | None = None) -> ExecutorReport:
        """Reports the latest losses, and that of one more executor."""
        losses = list(self._losses.values())
        earlier = [each for each in losses[:-_LOSSES_STORED] if each.executor == including]
        return ExecutorReport((*earlier, *losses[-_LOSSES_STORED:]), dict(self.lost))

    def annotation(self, now: Time) -> ExecutorAnnotation:
        lasting = {cause: since for cause, since in self.stalled_since.items() if after(since, WARNING_SECONDS) <= now}
        return ExecutorAnnotation(self.report(), lasting, self._pending() if lasting else "")

    def _pending(self) -> str:
        return digest(*sorted(uid for uid, each in self.executors.items() if each.is_live))

    def _count(self, loss: Loss) -> None:
        self.lost[loss.kind] += 1
        self._losses[loss.executor] = loss
        if len(self._losses) > _LOSSES_KEPT:
            del self._losses[next(iter(self._losses))]
        if loss.kind is not LossKind.CRASHED:
            self.crashes = None
            return
        so_far = self.crashes or Crashes(0, loss.at, loss)
        self.crashes = Crashes(so_far.count + 1, so_far.first_at, loss)
