"""A pause between repeats that doubles, so that something which keeps happening costs less and less."""

from __future__ import annotations

import math
from dataclasses import dataclass

from airflow_spark_lifecycle.model.stored import Time, after


@dataclass(slots=True)
class Pace:
    seconds: float
    longest_seconds: float = math.inf
    due_at: Time | None = None

    def is_due(self, now: Time) -> bool:
        return self.due_at is None or self.due_at <= now

    def pause(self, now: Time) -> None:
        self.due_at = after(now, self.seconds)

    def double(self) -> None:
        self.seconds = min(2 * self.seconds, self.longest_seconds)

    def take(self, now: Time) -> bool:
        """Returns whether the pause is over, and if so begins the next."""
        if is_due := self.is_due(now):
            self.pause(now)
            self.double()
        return is_due
