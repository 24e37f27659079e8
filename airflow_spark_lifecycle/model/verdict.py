"""Is it over, and how did it end? The one place where an outcome is made."""

from __future__ import annotations

from dataclasses import dataclass, replace

from airflow_spark_lifecycle.model import attempts, diagnosis, marks
from airflow_spark_lifecycle.model.application import Application, Stage
from airflow_spark_lifecycle.model.assignment import Assignment
from airflow_spark_lifecycle.model.driver import Driver
from airflow_spark_lifecycle.model.outcome import Attempt, Cause, Ending, Outcome, State
from airflow_spark_lifecycle.model.redaction import redact
from airflow_spark_lifecycle.model.situation import Situation
from airflow_spark_lifecycle.model.stored import Time, after, format_time
from airflow_spark_lifecycle.model.terms import Terms

_REASONS_TO_STOP_A_DRIVER = (
    Cause.STARTUP_TIMEOUT,
    Cause.SUBMISSION_FAILED,
    Cause.QUOTA_EXCEEDED,
    Cause.ADMISSION_REFUSED,
    Cause.APPLICATION_DELETED,
)


@dataclass(frozen=True, slots=True)
class Waiting:
    until: Time | None = None
    """When to judge again, even if nothing changes."""


@dataclass(frozen=True, slots=True)
class Over:
    outcome: Outcome
    settles_at: Time | None = None
    """Until then the controller is given time to catch up, so that the application tells the same story."""


@dataclass(frozen=True, slots=True)
class NeedsEvents:
    driver: Driver


Verdict = Waiting | Over | NeedsEvents


def judge(situation: Situation, assignment: Assignment) -> Verdict:
    if situation.doubtful:
        return NeedsEvents(situation.doubtful[0])
    if success := next((attempt for attempt in situation.attempts if attempt.ending.succeeded), None):
        return _over(situation, success.ending, success, settle=not _operator_disagrees(situation, success))
    if situation.stop is not None:
        return _over(situation, situation.stop)
    verdict = _by_the_cluster(situation, assignment.terms)
    deadline = assignment.deadline
    if deadline is None:
        return verdict
    if situation.now < deadline:
        return Waiting(earliest(verdict.until, deadline)) if isinstance(verdict, Waiting) else verdict
    if isinstance(verdict, Waiting) or _was_deleted_past(deadline, situation, verdict):
        return _over(situation, out_of_time(deadline, situation.now))
    return verdict


def out_of_time(deadline: Time, now: Time) -> Ending:
    message = f"The time limit passed at {format_time(deadline.replace(microsecond=0))}."
    return Ending(State.TIMED_OUT, Cause.EXECUTION_TIMEOUT, message, now)


def earliest(*moments: Time | None) -> Time | None:
    return min((moment for moment in moments if moment is not None), default=None)


def _was_deleted_past(deadline: Time, situation: Situation, verdict: Verdict) -> bool:
    """Whoever stops an application at its deadline can't write down why while the operator is submitting it."""
    if not isinstance(verdict, Over) or verdict.outcome.ending.cause is not Cause.APPLICATION_DELETED:
        return False
    deleted_at = situation.last_application.deleted_at if situation.last_application else None
    # The cluster's timestamps have whole seconds.
    return deleted_at is not None and deleted_at >= deadline.replace(microsecond=0)


def _operator_disagrees(situation: Situation, success: Attempt) -> bool:
    application = situation.application
    return application is not None and application.progress.will_retry and situation.controller_has_seen(success)


def _by_the_cluster(situation: Situation, terms: Terms) -> Verdict:
    application = situation.application
    last = situation.attempts[-1] if situation.attempts else None
    if last is not None and (driver := situation.driver_of(last)) and not driver.ended:
        # Its node is silent, so no operator will ever see it end.
        return _over(situation, last.ending, last)
    if application is None or application.deleting:
        return _without_application(situation, last)
    if (driver := situation.followed) is not None:
        return _with_live_driver(situation, driver, terms)
    if application.is_final:
        return _final(situation, application, last)
    if last is not None and not application.progress.will_retry:
        return _over(situation, _explained(situation, application, last), last, settle=True)
    if last is None and situation.submit_job is not None and situation.submit_job.failure:
        message = f"The submit Job failed: {situation.submit_job.failure}"
        return _over(situation, Ending(State.FAILED, Cause.SUBMISSION_FAILED, message, situation.now))
    return _awaiting_driver(situation, application, last, terms)


def _without_application(situation: Situation, last: Attempt | None) -> Verdict:
    known, driver, now = situation.last_application, situation.followed, situation.now
    if driver is not None and known is not None and driver.uid == known.ref.uid:
        # The driver is its own application, and its end will tell more.
        return Waiting(attempts.given_up_at(driver))
    if driver is None and known is not None and known.is_final and not _succeeded_too_late(known):
        return _final(situation, known, last)
    if driver is None and last is not None and last.ending.cause not in (Cause.INTERRUPTED, Cause.DRIVER_NOT_FOUND):
        return _over(situation, last.ending, last)
    if driver is not None or (known is not None and known.deleting) or (last and last.ending.state is State.FAILED):
        message = "The application was deleted before it had finished."
        return _over(situation, Ending(State.FAILED, Cause.APPLICATION_DELETED, message, now))
    message = f"There is no application {situation.target}, and nothing records how it ended."
    return _over(situation, Ending(State.LOST, Cause.APPLICATION_NOT_FOUND, message, now))


def _succeeded_too_late(application: Application) -> bool:
    """An operator takes a driver that trapped the deletion's SIGTERM for a success."""
    result, deleted_at = application.progress.result, application.deleted_at
    return result is not None and result.succeeded and deleted_at is not None and result.at > deleted_at


def _final(situation: Situation, application: Application, last: Attempt | None) -> Over:
    result = application.progress.result
    if last is not None:
        unseen = last.ending.cause is Cause.DRIVER_NOT_FOUND
        outdone = result is not None and result.succeeded and not situation.is_current(last.attempt_id)
        if result is None or not (unseen or outdone):
            return _over(situation, _explained(situation, application, last), last)
    message = "The application has ended, but neither it nor a driver says how."
    return _over(situation, result or Ending(State.LOST, Cause.DRIVER_NOT_FOUND, message, situation.now))


def _explained(situation: Situation, application: Application, attempt: Attempt) -> Ending:
    """An operator that stopped the driver itself knows why."""
    result = application.progress.result
    was_stopped = attempt.ending.cause is Cause.INTERRUPTED and situation.is_current(attempt.attempt_id)
    if was_stopped and result is not None and result.cause in _REASONS_TO_STOP_A_DRIVER:
        return replace(result, at=attempt.ending.at)
    return attempt.ending


def _with_live_driver(situation: Situation, driver: Driver, terms: Terms) -> Verdict:
    if driver.started or driver.deleting:
        return Waiting(earliest(*map(attempts.given_up_at, situation.live)))
    held_by_us = driver.waiting is not None and driver.waiting.message == marks.LAUNCH_GATE
    queued = driver.scheduled_at is None and not held_by_us
    since = driver.scheduled_at or driver.created_at
    if terms.startup_seconds is not None and (
        verdict := _failing_start(situation, driver, since, terms.startup_seconds)
    ):
        return verdict
    seconds = terms.queue_seconds if queued else terms.startup_seconds
    limit = None if seconds is None else after(since, seconds)
    if limit is None or situation.now < limit:
        grace_ends = after(situation.waiting_since.get(driver.uid, since), diagnosis.START_GRACE_SECONDS)
        return Waiting(earliest(limit, grace_ends if grace_ends > situation.now else None))
    cause, what = (Cause.QUEUE_TIMEOUT, "scheduled") if queued else (Cause.STARTUP_TIMEOUT, "started")
    message = f"The driver was not {what} within {seconds:g} s" + (f" ({driver.waiting})." if driver.waiting else ".")
    return _over(situation, Ending(State.TIMED_OUT, cause, message, situation.now))


def _failing_start(situation: Situation, driver: Driver, since: Time, startup_seconds: float) -> Verdict | None:
    grace_ends = after(situation.waiting_since.get(driver.uid, since), diagnosis.START_GRACE_SECONDS)
    due = min(grace_ends, after(since, startup_seconds))
    if situation.now < due and not diagnosis.is_hopeless(driver):
        return None
    events = situation.events.get(driver.uid)
    if driver.waiting is None and driver.scheduled_at is not None and (events is None or events.read_at < due):
        return NeedsEvents(driver)
    # Spark creates its driver before the ConfigMap, so an early FailedMount is normal. A real one is repeated.
    recent = after(since, (due.timestamp() - since.timestamp()) / 4)
    notes = [note for note in (events.notes if events else ()) if note.container or (note.at or due) >= recent]
    if problem := diagnosis.start_problem(driver, notes):
        cause, evidence = problem
        return _over(situation, Ending(State.FAILED, cause, f"The driver can't start ({evidence}).", situation.now))
    return None


def _awaiting_driver(situation: Situation, application: Application, last: Attempt | None, terms: Terms) -> Verdict:
    progress = application.progress
    seconds = terms.queue_seconds if progress.suspended else terms.startup_seconds
    if seconds is None:
        return Waiting()
    # We record a driver just before we release it. Until then the operator was waiting for us.
    moments = (
        application.changed_at,
        *((last.ending.at, application.written_at, situation.blocked_at) if last else ()),
    )
    since = max(moment for moment in moments if moment is not None)
    limit = after(since, seconds + (0 if progress.suspended else progress.backoff_seconds))
    if situation.now < limit:
        return Waiting(limit)
    if last is not None and not progress.suspended and not situation.controller_has_seen(last):
        return _over(situation, last.ending, last)
    return _over(situation, Ending(*_no_driver_came(application, seconds), situation.now))


def _no_driver_came(application: Application, seconds: float) -> tuple[State, Cause, str]:
    progress = application.progress
    if progress.suspended:
        return State.TIMED_OUT, Cause.QUEUE_TIMEOUT, f"The application stayed suspended for {seconds:g} s."
    if progress.stage is Stage.RUNNING:
        return State.LOST, Cause.DRIVER_NOT_FOUND, f"The application says {progress.state}, but it has no driver."
    if not progress.state:
        return State.TIMED_OUT, Cause.NO_OPERATOR, f"No Spark operator took the application up within {seconds:g} s."
    said = f"{progress.state}: {progress.message}" if progress.message else progress.state
    return State.TIMED_OUT, Cause.STARTUP_TIMEOUT, f"No driver appeared within {seconds:g} s ({said})."


def _over(situation: Situation, ending: Ending, attempt: Attempt | None = None, *, settle: bool = False) -> Over:
    application = situation.last_application
    outcome = Outcome(
        replace(ending, message=redact(ending.message, application.secrets if application else ())),
        situation.target.name,
        situation.target.namespace,
        attempts=_count_attempts(situation),
        spark_application_id=application.progress.spark_application_id if application else None,
    )
    live = situation.followed
    if attempt is None and live is not None:
        return Over(_about_live_driver(outcome, live))
    if attempt is None and situation.attempts and situation.is_current(situation.attempts[-1].attempt_id):
        attempt = situation.attempts[-1]
    if attempt is None:
        return Over(outcome)
    present = situation.application
    unsettled = settle and present is not None and not (present.is_final or present.deleting)
    return Over(_about_attempt(situation, outcome, attempt), situation.patience_ends(attempt) if unsettled else None)


def _count_attempts(situation: Situation) -> int:
    seen = len(situation.attempts) + bool(situation.live)
    application = situation.last_application
    return max(seen + application.record.forgotten, application.progress.attempts) if application else seen


def _about_live_driver(outcome: Outcome, driver: Driver) -> Outcome:
    spark_id = driver.spark_application_id or outcome.spark_application_id
    return replace(outcome, started_at=driver.started_at, driver_pod=driver.name, spark_application_id=spark_id)


def _about_attempt(situation: Situation, outcome: Outcome, attempt: Attempt) -> Outcome:
    driver = situation.driver_of(attempt)
    termination = driver.termination if driver and outcome.succeeded else None
    return replace(
        outcome,
        exit_code=attempt.exit_code,
        started_at=attempt.started_at,
        driver_pod=attempt.pod,
        spark_application_id=attempt.spark_application_id or outcome.spark_application_id,
        # Only where the pod is the application, and so is kept until the result has been taken.
        termination_message=termination.message if termination and attempt.pod_uid == situation.target.uid else None,
    )
