"""Step 4: decides which writes are due during a wait, above all when a driver is recorded and released."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from airflow_spark_lifecycle.model.application import Application
from airflow_spark_lifecycle.model.attempts import DEADLINE_MARGIN_SECONDS, active_deadline_seconds
from airflow_spark_lifecycle.model.driver import Driver
from airflow_spark_lifecycle.model.observed_state import ObservedState
from airflow_spark_lifecycle.model.outcome import Attempt, Record
from airflow_spark_lifecycle.model.stored import Time
from airflow_spark_lifecycle.model.wait_spec import WaitRole, WaitSpec


class Action:
    """A request that is due."""


@dataclass(frozen=True, slots=True)
class _DriverAction(Action):
    """Equal if the type and the pod's UID are, so that the monitor sends each once, even if a watch lags."""

    uid: str
    driver: Driver = field(compare=False)


class AddFinalizer(_DriverAction):
    """Put our finalizer on a driver that was created without it."""


class AddOwnerReference(_DriverAction):
    """Have Kubernetes delete the driver with its application."""


@dataclass(frozen=True, slots=True)
class SetActiveDeadline(_DriverAction):
    """Limit a driver that was created without our limit, or that started so late that its limit is too long."""

    seconds: int = field(compare=False)


class StopDuplicateDriver(_DriverAction):
    """Stop a second live driver."""


class RemoveFinalizer(_DriverAction):
    """Release the driver, so that Kubernetes may remove the pod."""


@dataclass(frozen=True, slots=True)
class WriteTryToken(Action):
    """Mark the application as this try's."""


@dataclass(frozen=True, slots=True)
class PreventRerun(Action):
    """Delete an application that is over, before its operator runs it again. Its finalizer keeps the record."""


@dataclass(frozen=True, slots=True)
class WriteRecord(Action):
    record: Record
    any_version: bool = False
    """Check only that the record is unchanged. That is safe while a held driver keeps the operator from submitting."""


@dataclass(frozen=True, slots=True)
class Reread(Action):
    """Read from the API server first, because the next write must not rest on a watch that may lag."""


def due_actions(observed: ObservedState, wait_spec: WaitSpec, *, driver_needs_owner: bool) -> Iterator[Action]:
    """Yields the due writes, most urgent first. Send one, and then ask again."""
    if wait_spec.role is WaitRole.READER:
        return
    application = observed.application
    if application is not None:
        yield from _for_new_drivers(observed, application, wait_spec, driver_needs_owner)
        yield from _recording(observed, application, wait_spec)
        if wait_spec.role in (WaitRole.MANAGER, WaitRole.SWEEPER):
            yield from _for_duplicates(observed, application)
        if _needs_try_token(application, wait_spec):
            yield WriteTryToken()
        yield from _limiting(observed, wait_spec)
    for attempt in observed.attempts:
        driver = observed.driver_of(attempt)
        if driver is not None and driver.held and (driver.deleting or wait_spec.role is not WaitRole.SWEEPER):
            yield from _releasing(observed, attempt, driver, wait_spec.role)


def next_action_at(observed: ObservedState) -> Time | None:
    """Returns when we next stop waiting for the Spark operator to see a driver's end, which can make a write due."""
    ends = (observed.operator_timeout_at(attempt) for attempt in observed.attempts if observed.driver_of(attempt))
    return min((moment for moment in ends if moment > observed.now), default=None)


def _for_new_drivers(
    observed: ObservedState, application: Application, wait_spec: WaitSpec, needs_owner: bool
) -> Iterator[Action]:
    for driver in observed.drivers:
        if driver.deleting or application.deleting or driver.uid in observed.duplicates:
            continue
        if wait_spec.options.hold and not driver.held and not driver.ended and driver.uid not in observed.recorded:
            yield AddFinalizer(driver.uid, driver)
        if needs_owner and application.submission is not None and not driver.application_uids:
            yield AddOwnerReference(driver.uid, driver)


def _limiting(observed: ObservedState, wait_spec: WaitSpec) -> Iterator[Action]:
    deadline = wait_spec.try_token.deadline if wait_spec.try_token else None
    if deadline is None or deadline <= observed.now:
        return
    for driver in (each for each in observed.live if not each.deleting):
        seconds = active_deadline_seconds(deadline, driver.accepted_at or observed.now)
        present = driver.active_deadline_seconds
        if present is None or (driver.accepted_at is not None and present > seconds + DEADLINE_MARGIN_SECONDS):
            yield SetActiveDeadline(driver.uid, driver, seconds)


def _recording(observed: ObservedState, application: Application, wait_spec: WaitSpec) -> Iterator[Action]:
    found = ((each, observed.driver_of(each)) for each in observed.attempts if each.pod_uid not in observed.recorded)
    for attempt, driver in found:
        if driver is None or not (driver.held or wait_spec.role is WaitRole.MANAGER):
            continue
        if wait_spec.role is WaitRole.SWEEPER and not driver.deleting:
            continue
        blocks_operator = driver.held and attempt.attempt_id == application.status.attempt_id
        overdue = driver.held and observed.now >= observed.operator_timeout_at(attempt)
        if application.status.submitting and not (blocks_operator or overdue):
            continue
        if driver.ended or observed.direct:
            yield WriteRecord(application.record.with_attempts([attempt]), any_version=blocks_operator)
        else:
            yield Reread()


def _for_duplicates(observed: ObservedState, application: Application) -> Iterator[Action]:
    chosen = observed.current_driver
    others = {driver.uid for driver in observed.live if driver is not chosen and not driver.deleting}
    if others and application.submission is not None and not application.status.submitting:
        # Written first, by compare-and-swap, so that two waiters can't each stop the other's choice.
        record = replace(application.record, duplicates=application.record.duplicates | others)
        yield WriteRecord(record) if observed.direct else Reread()
    for driver in observed.drivers:
        if driver.uid in observed.duplicates and not driver.deleting:
            yield StopDuplicateDriver(driver.uid, driver)
        if driver.uid in observed.duplicates and driver.held:
            yield RemoveFinalizer(driver.uid, driver)


def _needs_try_token(application: Application, wait_spec: WaitSpec) -> bool:
    is_theirs = wait_spec.try_token is not None and application.try_token != wait_spec.try_token
    return is_theirs and not application.status.submitting


def _releasing(observed: ObservedState, attempt: Attempt, driver: Driver, role: WaitRole) -> Iterator[Action]:
    """Releases a driver once its exit is recorded, and its operator has seen that exit or is taking too long.

    A driver that may have succeeded stays held for as long as releasing it could lose that or run the job again.
    So does one that ran out of time.
    """
    application = observed.application
    if application is None:
        # The pod is the only record of a success now, so clean-up releases it, once the task has the result.
        if not (attempt.end_state.may_have_succeeded and role is WaitRole.MANAGER):
            yield RemoveFinalizer(driver.uid, driver)
        return
    seen, overdue = observed.operator_has_seen(attempt), observed.now >= observed.operator_timeout_at(attempt)
    if attempt.pod_uid not in observed.recorded or not (seen or overdue):
        return
    if attempt.end_state.forbids_restart and role is WaitRole.MANAGER and not seen:
        return  # Clean-up deletes the application first, so that its operator can't run it again.
    if attempt.end_state.forbids_restart and role is not WaitRole.RECORDER and _would_rerun(application):
        if application.held:
            yield PreventRerun() if observed.direct else Reread()
        return
    yield RemoveFinalizer(driver.uid, driver)


def _would_rerun(application: Application) -> bool:
    status = application.status
    is_open = application.submission is not None and not (application.deleting or application.is_final)
    return is_open and status.will_retry and not status.never_ends
