"""The order of clean-up's writes, and what a write that fails holds back."""

import pytest

from airflow_spark_lifecycle.model.cleanup_plan import CleanupState, Step, WriteResult, due_writes, read_pod
from tests.support.builders import application, at, exited, pod

RUNNING, FINISHED = pod(), pod(phase="Succeeded", state=exited(0))
RESTARTS = {"restartPolicy": {"type": "OnFailure", "onFailureRetries": 3}}


def steps_of_a_round(app, pods, *, answer=None, keep=False, force=False, now=60):
    """`answer` has the API server's answer by step. Every other write works."""
    found, answers = CleanupState(app, [read_pod(each, "a1") for each in pods], None, at(now)), {}
    while write := next((w for w in due_writes(found, answers, keep=keep, force=force) if w not in answers), None):
        answers[write] = (answer or {}).get(write.step, WriteResult.DONE)
    return [write.step for write in answers]


def test_the_application_is_deleted_first_and_released_last():
    assert steps_of_a_round(application(), [RUNNING]) == [
        Step.DELETE_APPLICATION,
        Step.DELETE_POD,
        Step.RELEASE_DRIVER,
        Step.RELEASE_APPLICATION,
    ]


@pytest.mark.parametrize("step", [Step.DELETE_APPLICATION, Step.DELETE_POD, Step.RELEASE_DRIVER])
def test_nothing_follows_a_write_that_has_to_be_tried_again(step):
    assert steps_of_a_round(application(), [RUNNING], answer={step: WriteResult.TRY_AGAIN})[-1] is step


def test_an_application_that_cannot_be_deleted_and_would_restart_keeps_its_driver_held():
    steps = steps_of_a_round(
        application(spec=RESTARTS), [RUNNING], answer={Step.DELETE_APPLICATION: WriteResult.REFUSED}
    )

    assert steps == [Step.DELETE_APPLICATION, Step.DELETE_POD]


def test_what_is_kept_gets_an_owner_and_loses_our_finalizers():
    assert steps_of_a_round(application("COMPLETED"), [FINISHED], keep=True) == [
        Step.ADD_OWNER_REFERENCE,
        Step.RELEASE_DRIVER,
        Step.RELEASE_APPLICATION,
    ]


@pytest.mark.parametrize(("force", "now", "is_forced"), [(True, 200, True), (True, 70, False), (False, 200, False)])
def test_a_pod_is_force_deleted_only_if_asked_and_long_past_its_grace_period(force, now, is_forced):
    steps = steps_of_a_round(None, [pod(deleted=60)], force=force, now=now)

    assert (Step.FORCE_DELETE_POD in steps) == is_forced
