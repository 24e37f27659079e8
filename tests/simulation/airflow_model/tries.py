"""The model's own record of a task's tries, and of what users did to it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Try:
    task: Any
    number: int
    max_tries: int
    retries: int
    clears: int
    """How often the task had been cleared. Airflow tells a task no such number."""
    started_at: float
    deadline: float | None
    is_spare: bool
    """Nobody has set `retries`."""
    reschedules: int = 0
    ended_at: float | None = None
    """When Airflow took it for over. Its code may run on."""
    workers: list = field(default_factory=list)
    deferrals: list = field(default_factory=list)
    could_not_prepare: bool = False
    has_sent_a_request: bool = False
    warned_at: float | None = None

    @property
    def is_last(self):
        return self.number > self.max_tries

    def is_of_same_clear(self, other):
        """Of one task in one DAG run, with no clear between them."""
        return self.task is other.task and self.clears == other.clears


@dataclass(eq=False)
class Deferral:
    task_try: Try
    arguments: dict
    fired_at: float | None = None


@dataclass(eq=False)
class Interruption:
    """A mark, a clear, or the deletion of the DAG run."""

    kind: str
    at: float
    idle_since: float | None
    """If the task was waiting for a worker."""
    deferral: Deferral | None
    had_trigger: bool
    worker_lost_at: float | None = None
    """Of a clear that Airflow turned into a retry, because the worker never answered."""
