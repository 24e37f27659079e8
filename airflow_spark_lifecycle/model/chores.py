"""The next write that an application needs from whoever waits for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from airflow_spark_lifecycle.model.application import Application
from airflow_spark_lifecycle.model.assignment import Assignment, Role
from airflow_spark_lifecycle.model.driver import Driver
from airflow_spark_lifecycle.model.outcome import Attempt
from airflow_spark_lifecycle.model.record import Record
from airflow_spark_lifecycle.model.situation import Situation
from airflow_spark_lifecycle.model.stored import Time


@dataclass(frozen=True, slots=True)
class _DriverChore:
    """Done once per pod: equality tells a repeat that only a lagging watch asks for."""

    uid: str
    driver: Driver = field(compare=False)


class Hold(_DriverChore):
    """Put our finalizer on a driver that was created without it."""


class GiveOwner(_DriverChore):
    """Make the driver go when its application does."""


class Dismiss(_DriverChore):
    """Stop a second live driver."""


class Release(_DriverChore):
    pass


@dataclass(frozen=True, slots=True)
class Claim:
    """Take the owner token."""


@dataclass(frozen=True, slots=True)
class PreventRerun:
    """Delete an application that has succeeded, before its operator runs it again. Its finalizer keeps the record."""


@dataclass(frozen=True, slots=True)
class WriteRecord:
    record: Record
    any_version: bool = False
    """Safe whatever else has changed since the read, because a held driver keeps the operator from submitting."""


@dataclass(frozen=True, slots=True)
class Reread:
    """What comes next rests on something that a lagging watch could have wrong."""


Chore = Hold | GiveOwner | Dismiss | Release | Claim | PreventRerun | WriteRecord | Reread


def chores(situation: Situation, assignment: Assignment, *, driver_needs_owner: bool) -> Iterator[Chore]:
    """Most urgent first. Do one, then ask again."""
    if assignment.role is Role.OBSERVER:
        return
    application = situation.application
    if application is not None:
        yield from _for_new_drivers(situation, application, assignment, driver_needs_owner)
        yield from _recording(situation, application, assignment)
        if assignment.role in (Role.OWNER, Role.SWEEPER):
            yield from _for_rivals(situation, application)
        if _should_claim(application, assignment):
            yield Claim()
    for attempt in situation.attempts:
        driver = situation.driver_of(attempt)
        if driver is not None and driver.held and (driver.deleting or assignment.role is not Role.SWEEPER):
            yield from _letting_go(situation, attempt, driver, assignment.role)


def next_chore_at(situation: Situation) -> Time | None:
    """When running out of patience with the controller may bring a chore about."""
    ends = (situation.patience_ends(attempt) for attempt in situation.attempts if situation.driver_of(attempt))
    return min((moment for moment in ends if moment > situation.now), default=None)


def _for_new_drivers(
    situation: Situation, application: Application, assignment: Assignment, needs_owner: bool
) -> Iterator[Chore]:
    for driver in situation.drivers:
        if driver.deleting or application.deleting or driver.uid in situation.dismissed:
            continue
        if assignment.terms.hold and not driver.held and not driver.ended and driver.uid not in situation.recorded:
            yield Hold(driver.uid, driver)
        if needs_owner and application.submission is not None and not driver.application_uids:
            yield GiveOwner(driver.uid, driver)


def _recording(situation: Situation, application: Application, assignment: Assignment) -> Iterator[Chore]:
    found = ((each, situation.driver_of(each)) for each in situation.attempts if each.pod_uid not in situation.recorded)
    for attempt, driver in found:
        if driver is None or not (driver.held or assignment.role is Role.OWNER):
            continue
        if assignment.role is Role.SWEEPER and not driver.deleting:
            continue
        blocks_operator = driver.held and attempt.attempt_id == application.progress.attempt_id
        overdue = driver.held and situation.now >= situation.patience_ends(attempt)
        if application.progress.submitting and not (blocks_operator or overdue):
            continue
        if driver.ended or situation.direct:
            yield WriteRecord(application.record.with_attempts([attempt]), any_version=blocks_operator)
        else:
            yield Reread()


def _for_rivals(situation: Situation, application: Application) -> Iterator[Chore]:
    chosen = situation.followed
    rivals = {driver.uid for driver in situation.live if driver is not chosen and not driver.deleting}
    if rivals and application.submission is not None and not application.progress.submitting:
        # Written first, by compare-and-swap, so that two waiters can't each stop the other's choice.
        record = replace(application.record, dismissed=application.record.dismissed | rivals)
        yield WriteRecord(record) if situation.direct else Reread()
    for driver in situation.drivers:
        if driver.uid in situation.dismissed and not driver.deleting:
            yield Dismiss(driver.uid, driver)
        if driver.uid in situation.dismissed and driver.held:
            yield Release(driver.uid, driver)


def _should_claim(application: Application, assignment: Assignment) -> bool:
    is_theirs = assignment.owner is not None and application.owner != assignment.owner
    return is_theirs and not application.progress.submitting


def _letting_go(situation: Situation, attempt: Attempt, driver: Driver, role: Role) -> Iterator[Chore]:
    application = situation.application
    if application is None:
        # The pod is the only record of a success now, and an owner will release it once the task has the result.
        if not (attempt.ending.succeeded and role is Role.OWNER):
            yield Release(driver.uid, driver)
        return
    seen, overdue = situation.controller_has_seen(attempt), situation.now >= situation.patience_ends(attempt)
    if attempt.pod_uid not in situation.recorded or not (seen or overdue):
        return
    if attempt.ending.succeeded and role is Role.OWNER and not seen:
        return  # Finalizing deletes the application first.
    if attempt.ending.succeeded and role is not Role.KEEPER and _would_rerun(application):
        if application.held:
            yield PreventRerun() if situation.direct else Reread()
        return
    yield Release(driver.uid, driver)


def _would_rerun(application: Application) -> bool:
    progress = application.progress
    is_open = application.submission is not None and not (application.deleting or application.is_final)
    return is_open and progress.will_retry and not progress.never_ends
