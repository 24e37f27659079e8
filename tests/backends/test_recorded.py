"""Replays what the real operators did: Kubeflow 2.5.2, Apache 1.0.0 and Stackable 26.3.0, on a real node."""

import pendulum
import pytest

from airflow_spark_lifecycle.backends.registry import backend_for
from airflow_spark_lifecycle.kube.resources import JOBS, labels_of
from airflow_spark_lifecycle.lifecycle.api import as_application, as_driver
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.application import read_submit_job
from airflow_spark_lifecycle.model.driver import Events, StatusReason, read_event
from airflow_spark_lifecycle.model.observed_state import Snapshot, StateTracker
from airflow_spark_lifecycle.model.verdict import Finished, NeedsEvents, judge
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef, WaitRole, WaitSpec
from tests.backends import traces

# State, cause, exit code and attempts, as they follow from what each scenario did to the job.
TRUTH = {
    "success": ("succeeded", "completed", 0, 1),
    "failure": ("failed", "driver_failed", 3, 1),
    "deleted-at-exit": ("succeeded", "completed", 0, 1),
    "sidecar-lives-on": ("succeeded", "completed", 0, 1),
    "sidecar-fails": ("succeeded", "completed", 0, 1),
    "restart": ("succeeded", "completed", 0, 2),
    "second-driver": ("succeeded", "completed", 0, 1),
    "sigterm-trapped": ("failed", "interrupted", 0, 1),
    "cancel": ("failed", "application_deleted", None, 1),
    "refused": ("failed", "submission_failed", None, 0),
}

recorded = pytest.mark.parametrize(
    "path", sorted(traces.FOLDER.glob("*/*.jsonl")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)


class Replay:
    def __init__(self, path):
        changes = list(traces.read(path))
        first = next(obj for _, kind, _, obj in changes if kind == "SparkApplication")
        self.backend = backend_for(first["apiVersion"])
        name, uid, submission = (
            first["metadata"]["name"],
            first["metadata"]["uid"],
            labels_of(first)[metadata_keys.SUBMISSION_LABEL],
        )
        self.wait_spec = WaitSpec(ApplicationRef(first["apiVersion"], "jobs", name, uid, submission), WaitRole.READER)
        self.moments, present = [], {}
        for at, kind, uid, obj in changes:
            present[uid] = (kind, obj)
            self.moments.append((pendulum.parse(at), [each for each in present.values() if each[1] is not None]))

    def outcome(self, joining_at):
        """The first that a waiter gets to which begins at this moment."""
        tracker = StateTracker(self.wait_spec.target)
        for now, objects in self.moments[joining_at:]:
            snapshot = self._snapshot(objects)
            while isinstance(verdict := judge(tracker.observed(snapshot, now), self.wait_spec), NeedsEvents):
                events = [obj for obj in _of("Event", objects) if obj["involvedObject"]["uid"] == verdict.driver.uid]
                # Of a kubelet's events, the recorder keeps only Killing.
                tracker.notice_events(verdict.driver, Events([StatusReason("Started"), *map(read_event, events)], now))
            if isinstance(verdict, Finished):
                return verdict.outcome
        return None

    def _snapshot(self, objects):
        applications = (as_application(self.backend, obj) for obj in _of("SparkApplication", objects))
        jobs = (read_submit_job(JOBS, obj) for obj in _of("Job", objects))
        drivers = [as_driver(self.backend, pod) for pod in _of("Pod", objects)]
        return Snapshot(next(applications, None), drivers, next(jobs, None), direct=True)


def _of(kind, objects):
    unstored = {"namespace": "jobs", "resourceVersion": "1"}
    return [{**obj, "metadata": {**obj.get("metadata", {}), **unstored}} for each, obj in objects if each == kind]


@recorded
def test_a_waiter_that_sees_everything_gets_the_true_outcome(path):
    outcome = Replay(path).outcome(joining_at=0)

    assert (outcome.end_state.state, outcome.end_state.cause, outcome.exit_code, outcome.attempts) == TRUTH[path.stem]


@recorded
def test_a_waiter_that_joins_at_any_moment_gets_the_true_state(path):
    replay = Replay(path)
    moments = [index for index, (_, objects) in enumerate(replay.moments) if _of("SparkApplication", objects)]

    assert {replay.outcome(index).end_state.state for index in moments} == {TRUTH[path.stem][0]}


@pytest.mark.parametrize("name", ["success", "deleted-at-exit"])
def test_apaches_rate_limit_is_waited_out(name):
    replay = Replay(traces.FOLDER / "apache" / f"{name}.jsonl")
    seen_at, status = next(
        (now, status)
        for now, objects in replay.moments
        for status in map(replay.backend.read_status, _of("SparkApplication", objects))
        if status.state == "Succeeded"
    )

    assert (seen_at - replay.outcome(joining_at=0).end_state.at).total_seconds() < status.operator_timeout_seconds


@pytest.mark.parametrize(
    ("operator", "restart"), [("kubeflow", "restart"), ("apache", "restart"), ("stackable", "second-driver")]
)
def test_the_runs_that_the_docs_name_are_on_record(operator, restart):
    seen = {path.stem for path in (traces.FOLDER / operator).glob("*.jsonl")}

    assert seen >= {"success", "failure", "deleted-at-exit", "sidecar-lives-on", restart, "cancel"}
