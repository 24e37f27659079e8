"""Asks for the verdict on a state."""

from airflow_spark_lifecycle.model.driver import Events
from airflow_spark_lifecycle.model.observed_state import Snapshot, StateTracker
from airflow_spark_lifecycle.model.verdict import NeedsEvents, judge
from airflow_spark_lifecycle.model.wait_spec import JobOptions, WaitRole, WaitSpec
from tests.support.builders import application, at, exited

WAIT_SPEC = WaitSpec(application().target, WaitRole.MANAGER, JobOptions(startup_seconds=600, queue_seconds=3600))
UNKNOWN = exited(137, "ContainerStatusUnknown")


def verdict_on(app, *versions, now=100, events=None, wait_spec=WAIT_SPEC):
    """`versions`: the driver's states as a watch showed them. None is its absence."""
    tracker = StateTracker(wait_spec.target)
    for version in filter(None, versions):
        tracker.notice_driver(version)
    snapshot = Snapshot(app, list(filter(None, versions[-1:])), direct=True)
    verdict = judge(tracker.observed(snapshot, at(now)), wait_spec)
    if events is not None:
        assert isinstance(verdict, NeedsEvents)
        tracker.notice_events(verdict.driver, Events(events, at(now)))
        verdict = judge(tracker.observed(snapshot, at(now)), wait_spec)
    return verdict


def result(verdict):
    return verdict.outcome.end_state.state, verdict.outcome.end_state.cause
