"""Decides which of a task's earlier applications a try adopts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from airflow_spark_lifecycle.model.application import Application
from airflow_spark_lifecycle.model.identity import TaskTry, TryToken
from airflow_spark_lifecycle.model.launch import FIRST_LAUNCH, Launch
from airflow_spark_lifecycle.model.outcome import Cause, Outcome
from airflow_spark_lifecycle.model.stored import EPOCH, Time

# For an application whose try token someone has removed.
_FIRST_TRY = TryToken(1, EPOCH)


@dataclass(frozen=True, slots=True)
class Candidate:
    application: Application
    outcome: Outcome | None
    """None while the job has not finished."""

    @property
    def succeeded(self) -> bool:
        return self.outcome is not None and self.outcome.succeeded


def continues(this_try: TaskTry, application: Application) -> bool:
    """Whether the application is of this try, or of one that it is a retry of."""
    origin = application.origin
    return origin is not None and this_try.is_retry_of(application.try_token or _FIRST_TRY, origin.task.max_tries)


def stands(outcome: Outcome, this_try: TaskTry) -> bool:
    """Whether a later try reports this outcome, and doesn't run the job again."""
    return outcome.succeeded or this_try.is_spare or outcome.end_state.cause is Cause.END_UNKNOWN


def latest_launch(applications: Iterable[Application], this_try: TaskTry) -> Launch:
    launches = (each.next_launch or each.launch for each in applications if continues(this_try, each))
    return max(launches, key=lambda launch: launch.number, default=FIRST_LAUNCH)


def choose(candidates: Sequence[Candidate], this_try: TaskTry, *, reattach: bool, launch: Launch) -> Candidate | None:
    """Chooses the application to adopt, if any. Tries that race see the same list, and must choose alike."""

    def is_adoptable(candidate: Candidate) -> bool:
        application = candidate.application
        if application.kept_at or application.origin is None:
            return False
        if application.launch.number < launch.number and not candidate.succeeded:
            return False
        if application.try_token == this_try.try_token:
            return True
        is_usable = candidate.outcome is None or stands(candidate.outcome, this_try)
        return reattach and is_usable and continues(this_try, application)

    def rank(candidate: Candidate) -> tuple[bool, int, Time, str]:
        application = candidate.application
        latest_try = application.try_token.try_number if application.try_token else 0
        return not candidate.succeeded, -latest_try, application.created_at, application.ref.name

    return min(filter(is_adoptable, candidates), key=rank, default=None)
