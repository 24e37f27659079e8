"""A driver's activeDeadlineSeconds, in the states that are hard to stage on a cluster."""

from dataclasses import replace

import pytest

from airflow_spark_lifecycle.model import actions, metadata_keys
from airflow_spark_lifecycle.model.identity import TryToken
from airflow_spark_lifecycle.model.observed_state import Snapshot, StateTracker
from airflow_spark_lifecycle.model.outcome import Record
from airflow_spark_lifecycle.model.wait_spec import WaitRole
from tests.model.verdicts import UNKNOWN, WAIT_SPEC, result, verdict_on
from tests.support.builders import application, at, exited, limited_driver

RESTARTS = {"restartPolicy": {"type": "OnFailure", "onFailureRetries": 3}}
EXPIRED = {"phase": "Failed", "reason": "DeadlineExceeded"}


def observe(app, driver, now):
    return StateTracker(WAIT_SPEC.target).observed(Snapshot(app, [driver], direct=True), at(now))


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        pytest.param({"state": exited(0, finished=61)}, "execution_timeout", id="the exit comes before the reason"),
        pytest.param({"state": exited(143, finished=62), **EXPIRED}, "execution_timeout", id="SIGTERM"),
        pytest.param({"state": UNKNOWN, **EXPIRED}, "execution_timeout", id="it never started"),
        pytest.param({"state": exited(0, finished=60), **EXPIRED}, "completed", id="a sidecar outlived a success"),
        pytest.param({"state": exited(3, finished=60), **EXPIRED}, "driver_failed", id="or a failure"),
    ],
)
def test_only_a_driver_that_was_still_there_at_the_limit_has_timed_out(status, expected):
    assert result(verdict_on(application(), limited_driver(60, **status)))[1] == expected


@pytest.mark.parametrize("role", [WaitRole.MANAGER, WaitRole.SWEEPER])
def test_a_restart_policy_does_not_run_the_job_again_past_the_limit(role):
    driver = limited_driver(60, state=exited(143, finished=62), deleted=63, **EXPIRED)
    tracker = StateTracker(WAIT_SPEC.target)
    tracker.notice_driver(limited_driver(60, deleted=63))
    record = Record(tuple(tracker.observed(Snapshot(application(), [driver]), at(100)).attempts))
    app = application("PENDING_RERUN", spec=RESTARTS, annotations={metadata_keys.RECORD_ANNOTATION: record.encode()})

    due = actions.due_actions(observe(app, driver, 100), replace(WAIT_SPEC, role=role), driver_needs_owner=False)

    assert list(due) == [actions.PreventRerun()]
    assert result(verdict_on(app, driver)) == ("timed_out", "execution_timeout")


@pytest.mark.parametrize(("started", "lowered_to"), [(10, []), (400, [260])])
def test_a_driver_that_starts_late_gets_only_the_time_that_is_left(started, lowered_to):
    token = TryToken(1, at(0), deadline=at(600))
    observed = observe(replace(application(), try_token=token), limited_driver(660, started=started), 401)

    due = actions.due_actions(observed, replace(WAIT_SPEC, try_token=token), driver_needs_owner=False)

    assert [action.seconds for action in due] == lowered_to
