"""What is made of executors' pods, for histories that real Spark is too slow to give."""

from dataclasses import replace
from itertools import count

import pendulum
import pytest

from airflow_spark_lifecycle.executors.executor import read_executor
from airflow_spark_lifecycle.executors.stalls import Evidence, find_stalls, overdue
from airflow_spark_lifecycle.executors.timeline import ExecutorTimeline
from airflow_spark_lifecycle.executors.tracker import ExecutorAnnotation, ExecutorTracker
from airflow_spark_lifecycle.model.outcome import Cause
from airflow_spark_lifecycle.model.stored import decode
from airflow_spark_lifecycle.model.wait_spec import JobOptions

START = pendulum.datetime(2030, 1, 1)
LIMITS = JobOptions(startup_seconds=600, queue_seconds=3600)
EVICTION = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}


def at(seconds):
    return START.add(seconds=seconds)


def executor(number, started=None, ended=None, code=1, reason="Error", *, deleting=False, conditions=()):
    state = {"waiting": {"reason": "ContainerCreating"}}
    if started is not None:
        state = {"running": {"startedAt": at(started).isoformat()}}
    if ended is not None:
        times = {"startedAt": at(started).isoformat(), "finishedAt": at(ended).isoformat()}
        state = {"terminated": {"exitCode": code, "reason": reason, **times}}
    metadata = {"name": f"exec-{number}", "uid": f"uid-{number}", "labels": {"spark-exec-id": str(number)}}
    metadata |= {"deletionTimestamp": START.isoformat()} if deleting else {}
    statuses = [{"name": "a-proxy", "state": {"running": {}}}, {"name": "main", "state": state}]
    spec = {"nodeName": "node", "containers": [{"name": "a-proxy"}, {"name": "main", "args": ["executor"]}]}
    status = {"phase": "Running", "containerStatuses": statuses, "conditions": list(conditions)}
    return read_executor({"metadata": metadata, "spec": spec, "status": status})


def due(tracker, seconds):
    tracker.notice_time(now := at(seconds))
    return overdue(find_stalls(Evidence(tracker.executors.values(), now, tracker.crashes), LIMITS), now)


@pytest.mark.parametrize(
    ("pod", "kind"),
    [
        (executor(1, 0, 900, 0, "OOMKilled", deleting=True), "oom_killed"),
        (executor(1, 0, 900, 52), "jvm_memory"),
        (executor(1, 0, 900, 52, "OOMKilled"), "jvm_memory"),
        (executor(1, 0, 900, 143, "OOMKilled", deleting=True, conditions=[EVICTION]), "evicted"),
        (executor(1, 0, 900, 137), "failed"),
        (executor(1, 0, 5), "crashed"),
        (executor(1, 0, 900, 137, deleting=True, conditions=[EVICTION]), "evicted"),
        (executor(1, 0, conditions=[EVICTION]), None),
        (executor(1, 0, 900, 143, deleting=True), None),
        (executor(1, 0, 5, 0, "Completed"), None),
    ],
)
def test_a_loss_is_named_from_sparks_container(pod, kind):
    assert (pod.loss and pod.loss.kind) == kind


def test_executors_that_keep_crashing_end_the_job_after_two_minutes():
    tracker = ExecutorTracker()
    for number in count():
        tracker.removed(executor(number, 10 * number, 10 * number + 3))
        tracker.changed(executor(number + 1))
        if stall := due(tracker, 10 * number + 4):
            break

    assert (stall.cause, number) == (Cause.EXECUTOR_CRASHED, 12)


@pytest.mark.parametrize("healthy_since", [-900, 100, 120])
def test_crashes_beside_an_executor_that_works_end_nothing(healthy_since):
    tracker = ExecutorTracker()
    for number in range(50):
        tracker.removed(executor(number, 10 * number, 10 * number + 3))
        if 10 * number >= healthy_since:
            tracker.changed(executor("healthy", healthy_since))

        assert due(tracker, 10 * number + 4) is None


def test_a_few_crashes_end_no_job_that_then_needs_no_executor():
    tracker = ExecutorTracker()
    for number in range(5):
        tracker.removed(executor(number, number, number + 3))

    assert [seconds for seconds in range(10, 1000, 10) if due(tracker, seconds)] == []


def test_a_thousand_executors_take_a_few_lines_and_their_losses_little_memory():
    tracker, timeline, lines = ExecutorTracker(), ExecutorTimeline(), []
    for second in range(3600):
        tracker.changed(executor(second, second))
        if second >= 1000:
            tracker.removed(executor(second - 1000, 0, second, 137, "OOMKilled"))
        if second % 10 == 0 and (line := timeline.line(tracker, None, at(second))):
            lines.append(line)

    assert len(lines) <= 10
    assert lines[-1].startswith("Executors: 1,000 running, ")
    assert timeline.last_line(tracker).startswith("Executors: 2,600 lost (2,600 OOMKilled; the last was executor 2599")
    assert len(tracker.executors) == 1000
    assert len(tracker.annotation(at(3600)).encode()) < 2000


def test_a_second_spark_context_does_not_inherit_the_loss_of_its_namesake():
    tracker = ExecutorTracker()
    tracker.removed(executor(1, 0, 100, 0, "OOMKilled"))

    tracker.changed(replace(executor(1, 110), uid="second"))
    assert tracker.report().losses == ()
    tracker.removed(replace(executor(1, 110, 200), uid="second"))

    assert tracker.lost == {"oom_killed": 1, "failed": 1}


def restarted(tracker, pods):
    later = ExecutorTracker(decode(tracker.annotation(at(1000)).encode(), ExecutorAnnotation.from_json))
    later.listed(pods)
    return later


def test_dead_executors_that_spark_keeps_are_counted_once_over_a_restart():
    pods, tracker = [executor(number, 0, 100 + number) for number in range(40)], ExecutorTracker()
    tracker.listed(pods[:30])

    later = restarted(tracker, pods)
    later.listed(pods)

    assert later.lost == {"failed": 40}


@pytest.mark.parametrize(("pod", "goes_on"), [(executor(1), True), (executor(2), False)])
def test_a_stall_outlives_a_restart_only_if_no_executor_can_have_run_meanwhile(pod, goes_on):
    tracker = ExecutorTracker()
    tracker.listed([executor(1)])
    tracker.stalled_since = {Cause.EXECUTOR_STARTUP_TIMEOUT: START}

    assert (restarted(tracker, [pod]).stalled_since == tracker.stalled_since) is goes_on


@pytest.mark.parametrize(("listed", "goes_on"), [((1, 2), True), ((2,), False)])
def test_a_limit_starts_over_if_a_new_list_has_only_other_executors(listed, goes_on):
    tracker = ExecutorTracker()
    tracker.listed([executor(1)])
    tracker.stalled_since = {Cause.EXECUTOR_STARTUP_TIMEOUT: at(0)}

    tracker.listed(map(executor, listed))

    assert bool(tracker.stalled_since) == goes_on
