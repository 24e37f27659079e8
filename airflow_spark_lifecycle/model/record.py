"""The record: what we write on an application, so that its result outlives its drivers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from airflow_spark_lifecycle.model.outcome import Attempt, Ending
from airflow_spark_lifecycle.model.stored import Json, encode

# An application that restarts for ever must not outgrow its annotations.
_ATTEMPTS_KEPT = 20


@dataclass(frozen=True, slots=True)
class Record:
    attempts: tuple[Attempt, ...] = ()
    forgotten: int = 0
    """How many earlier attempts no longer fit."""
    stop: Ending | None = None
    """Why we stopped the application."""
    dismissed: frozenset[str] = frozenset()
    """UIDs of drivers that lost to another live driver."""
    source: Json = field(default_factory=dict, compare=False, repr=False)
    """As it was read, so that a newer release's keys survive a rewrite."""

    def with_attempts(self, attempts: Iterable[Attempt]) -> Record:
        every = (*self.attempts, *attempts)
        kept = every[-_ATTEMPTS_KEPT:]
        return replace(self, attempts=kept, forgotten=self.forgotten + len(every) - len(kept))

    def encode(self) -> str:
        as_read = {each["driver_uid"]: each for each in self.source.get("attempts") or ()}
        return encode(
            {
                **self.source,
                "attempts": [as_read.get(attempt.pod_uid) or attempt.to_json() for attempt in self.attempts],
                "forgotten": self.forgotten,
                "stop": self.stop and self.stop.to_json(),
                "dismissed": sorted(self.dismissed),
            }
        )

    @classmethod
    def from_json(cls, data: Json) -> Record:
        return cls(
            tuple(map(Attempt.from_json, data.get("attempts") or ())),
            int(data.get("forgotten") or 0),
            Ending.from_json(data["stop"]) if data.get("stop") else None,
            frozenset(data.get("dismissed") or ()),
            data,
        )
