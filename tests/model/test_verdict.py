"""The outcome table, for the states that are hard to stage on a cluster."""

from dataclasses import replace

import pytest

from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.driver import StatusReason
from airflow_spark_lifecycle.model.identity import TryToken
from airflow_spark_lifecycle.model.outcome import Attempt, Cause, EndState, Record, State
from airflow_spark_lifecycle.model.verdict import Finished, NeedsEvents, Waiting
from airflow_spark_lifecycle.model.wait_spec import WaitRole, WaitSpec
from tests.model.verdicts import UNKNOWN, WAIT_SPEC, result, verdict_on
from tests.support.builders import application, at, driver, exited, stamp

STARTED = StatusReason("Started", container=metadata_keys.DRIVER_CONTAINER)


def disrupted(reason, seconds=40):
    return [{"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": stamp(seconds)}]


def test_exit_zero_stands_whatever_the_phase_and_the_application_say():
    assert verdict_on(application("FAILED"), driver(phase="Failed", state=exited(0))).outcome.succeeded


def test_a_retry_gives_the_kubelet_time_to_mount_the_secret_that_it_has_just_created():
    scheduled = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(1)}]
    mounting = driver(phase="Pending", state={"waiting": {"reason": "ContainerCreating"}}, conditions=scheduled)
    adopted = replace(application("SUBMITTED"), try_token=TryToken(2, at(90)))

    assert isinstance(verdict_on(application("SUBMITTED"), mounting, now=125), NeedsEvents)
    assert verdict_on(adopted, mounting, now=125) == Waiting(at(210))
    assert isinstance(verdict_on(adopted, mounting, now=210), NeedsEvents)


def test_the_first_real_termination_stands():
    rewritten = driver(phase="Failed", state=UNKNOWN, deleted=60)

    assert verdict_on(application(), driver(state=exited(0)), rewritten).outcome.succeeded


def test_a_termination_that_the_kubelet_made_up_is_no_exit_code():
    verdict = verdict_on(application("FAILED"), driver(phase="Failed", state=UNKNOWN))

    assert (result(verdict), verdict.outcome.exit_code) == (("lost", "node_lost"), None)


@pytest.mark.parametrize(("killed", "state"), [("spark-kubernetes-driver", "failed"), ("a-sidecar", "succeeded")])
def test_only_a_killing_event_for_the_drivers_own_container_is_evidence(killed, state):
    ended = driver(phase="Succeeded", state=exited(0), deleted=51)

    events = [STARTED, StatusReason("Killing", container=killed)]

    assert result(verdict_on(application("COMPLETED"), ended, events=events))[0] == state


HOUR = 3600


@pytest.mark.parametrize(
    ("ran", "ago", "events", "cause"),
    [
        pytest.param(50, 2 * HOUR, [], "end_unknown", id="expired"),
        pytest.param(50, 2 * HOUR, [STARTED], "completed", id="older events last"),
        pytest.param(50, 2 * HOUR, [StatusReason("Killing", container="a-sidecar")], "end_unknown", id="a later one"),
        pytest.param(5 * HOUR, 5, [], "completed", id="a long job that has just ended"),
        pytest.param(5 * HOUR, HOUR - 60, [], "completed", id="within the hour"),
        pytest.param(5 * HOUR, HOUR - 20, [], "end_unknown", id="its grace period began before that"),
        pytest.param(1200, 5, [], "completed", id="a cluster that keeps events briefly"),
        pytest.param(1200, 900, [], "end_unknown", id="and a late look at it"),
        pytest.param(50, 5, [], "end_unknown", id="a cluster that keeps none"),
    ],
)
def test_a_missing_killing_event_proves_a_success_only_if_it_would_still_be_there(ran, ago, events, cause):
    ended = driver(phase="Succeeded", state=exited(0, finished=ran), deleted=ran + 1)

    assert result(verdict_on(application("COMPLETED"), ended, now=ran + ago, events=events))[1] == cause


def test_a_driver_that_the_kubelet_evicted_is_not_green_once_its_events_have_expired():
    ended = driver(phase="Failed", state=exited(0), conditions=disrupted("TerminationByKubelet", 51))

    assert result(verdict_on(application("FAILED"), ended, now=2 * HOUR, events=[])) == ("lost", "end_unknown")


def test_an_operator_gets_no_chance_to_rerun_a_job_whose_end_is_unknown():
    restarting = application(spec={"restartPolicy": {"type": "OnFailure", "onFailureRetries": 3}})
    ended = driver(phase="Succeeded", state=exited(0), deleted=51)

    assert result(verdict_on(restarting, ended, now=2 * HOUR, events=[])) == ("lost", "end_unknown")


@pytest.mark.parametrize(
    ("reason", "seconds", "expected"),
    [
        ("PreemptionByScheduler", 40, ("failed", "preempted")),
        ("TerminationByKubelet", 40, ("failed", "evicted")),
        ("EvictionByEvictionAPI", 55, ("succeeded", "completed")),
    ],
)
def test_a_disruption_counts_only_if_it_came_before_the_exit(reason, seconds, expected):
    ended = driver(phase="Succeeded", state=exited(0), conditions=disrupted(reason, seconds))

    assert result(verdict_on(application("COMPLETED"), ended, events=[])) == expected


@pytest.mark.parametrize(("killed", "cause"), [("spark-kubernetes-driver", "interrupted"), ("other", "driver_failed")])
def test_a_deleted_driver_that_nobody_saw_stopping_is_judged_by_its_events(killed, cause):
    ended = driver(phase="Failed", state=exited(143), deleted=51)

    assert (
        result(verdict_on(application("FAILED"), ended, events=[StatusReason("Killing", container=killed)]))[1] == cause
    )


@pytest.mark.parametrize(
    ("reason", "cause"), [("EvictionByEvictionAPI", "driver_failed"), ("TerminationByKubelet", "evicted")]
)
def test_a_drain_after_the_exit_is_not_the_cause_of_a_failure(reason, cause):
    ended = driver(phase="Failed", state=exited(1), conditions=disrupted(reason, 55))

    assert result(verdict_on(application("FAILED"), ended)) == ("failed", cause)


def test_a_drain_in_the_second_of_the_exit_is_not_the_cause_either():
    ended = driver(phase="Failed", state=exited(1, finished=50), conditions=disrupted("EvictionByEvictionAPI", 50))

    assert result(verdict_on(application("FAILED"), ended)) == ("failed", "driver_failed")


def test_out_of_memory():
    verdict = verdict_on(application("FAILED"), driver(phase="Failed", state=exited(137, "OOMKilled")))

    assert result(verdict) == ("failed", "out_of_memory")


@pytest.mark.parametrize(
    ("app", "expected"),
    [
        (application("COMPLETED"), ("succeeded", "completed")),
        (application("FAILED", error="driver container failed"), ("failed", "application_failed")),
        (application("FAILED", error="driver pod not found"), ("lost", "driver_not_found")),
        (None, ("lost", "application_not_found")),
    ],
)
def test_a_driver_that_went_unseen_takes_the_applications_result(app, expected):
    assert result(verdict_on(app, driver(), None)) == expected


def test_a_node_that_never_confirms_a_deletion_is_lost():
    terminating = driver(deleted=100)

    assert verdict_on(application(), terminating, now=159) == Waiting(at(160))
    assert result(verdict_on(application(), terminating, now=160)) == ("lost", "node_lost")


def test_a_driver_that_tolerates_a_silent_node_is_lost_too():
    conditions = [
        {"type": "ContainersReady", "status": "True"},
        {"type": "Ready", "status": "False", "lastTransitionTime": stamp(100)},
    ]

    assert verdict_on(application(), driver(conditions=conditions), now=101) == Waiting(at(700))
    assert result(verdict_on(application(), driver(conditions=conditions), now=700)) == ("lost", "node_lost")


def test_startup_time_counts_from_the_resumption_and_not_from_the_creation():
    resumed = application("RESUMING", managedFields=[{"manager": "kueue", "time": stamp(3000)}])

    assert verdict_on(resumed, now=3001) == Waiting(at(3600))


def test_an_operators_back_off_is_not_startup_time():
    policy = {"restartPolicy": {"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 900}}

    assert verdict_on(application("FAILING", spec=policy), driver(state=exited(1))) == Waiting(at(50 + 900 + 600))


def test_a_manifests_secret_never_reaches_the_outcome():
    spec = {"sparkConf": {"spark.hadoop.fs.s3a.secret.key": "hunter2-hunter2"}}
    failed = application("FAILED", error="failed to run spark-submit: bad value hunter2-hunter2", spec=spec)

    assert verdict_on(failed).outcome.end_state.message.endswith("bad value ***")


def test_a_webhooks_refusal_of_the_driver():
    error = (
        "failed to run spark-submit: WARN NativeCodeLoader\n"
        'Exception in thread "main" KubernetesClientException: Failure executing: POST. '
        'Message: admission webhook "policy" denied the request: no root. Received status: Status(code=400)\n'
        "\tat io.fabric8.Something"
    )
    ending = verdict_on(application("FAILED", error=error)).outcome.end_state

    assert ending.cause == "admission_refused"
    assert ending.message == 'The submission failed: admission webhook "policy" denied the request: no root.'


def test_time_that_the_operator_spent_waiting_for_our_release_is_not_startup_time():
    held = driver(phase="Failed", state=exited(1), deleted=55)

    assert verdict_on(application("PENDING_RERUN"), held, now=5000, events=[]) == Waiting(at(5600))


def test_the_record_of_an_earlier_run_of_someone_elses_application_is_not_this_runs():
    earlier = Attempt(EndState(State.SUCCEEDED, Cause.COMPLETED, "", at(-100)), "pi-driver", "d0", "a0", 0)
    rerun = application(labels={}, annotations={metadata_keys.RECORD_ANNOTATION: Record((earlier,)).encode()})

    assert verdict_on(rerun, wait_spec=WaitSpec(rerun.target, WaitRole.READER)) == Waiting()


@pytest.mark.parametrize(("last_seen", "is_over"), [(2, False), (64, True)])
def test_only_a_mount_that_keeps_failing_is_a_missing_reference(last_seen, is_over):
    starting = driver(phase="Pending", state={"waiting": {"reason": "ContainerCreating"}})
    events = [StatusReason("FailedMount", 'configmap "spark-drv" not found', at(last_seen))]

    assert isinstance(verdict_on(application("SUBMITTED"), starting, now=121, events=events), Finished) == is_over


def test_the_runs_own_files_may_come_late_after_an_outage():
    starting = driver(phase="Pending", state={"waiting": {"reason": "ContainerCreating"}})
    events = [StatusReason("FailedMount", 'secret "spark-s-files" not found', at(190))]

    assert verdict_on(application("SUBMITTED"), starting, now=200, events=events) == Waiting(at(601))


def test_a_pull_that_first_fails_late_still_gets_its_grace():
    pulling = driver(phase="Pending", state={"waiting": {"reason": "ErrImagePull"}})

    assert verdict_on(application("SUBMITTED"), pulling, now=200) == Waiting(at(320))


def test_a_namesakes_driver_is_not_followed():
    ours = application("SUBMITTED", labels={metadata_keys.SUBMISSION_LABEL: "another"})
    namesakes = driver(phase="Succeeded", state=exited(0))

    assert verdict_on(ours, namesakes, wait_spec=WaitSpec(ours.target, WaitRole.MANAGER)) == Waiting()


def test_a_driver_that_ended_and_went_before_it_could_be_held_counts_as_last_seen():
    failed = application("FAILED", error="driver pod not found")

    assert verdict_on(failed, driver(phase="Succeeded", state=exited(0)), None).outcome.succeeded


@pytest.mark.parametrize(
    ("deleted", "expected"), [(59, ("failed", "application_deleted")), (60, ("timed_out", "execution_timeout"))]
)
def test_a_deletion_after_the_deadline_is_the_timeouts(deleted, expected):
    limited = replace(WAIT_SPEC, deadline=at(60.4))

    assert result(verdict_on(application("", deletionTimestamp=stamp(deleted)), wait_spec=limited)) == expected
