"""The sweeper and a native driver that was deleted, which carries its own record."""

import pytest

from airflow_spark_lifecycle.backends.registry import NATIVE
from airflow_spark_lifecycle.lifecycle.api import as_application, as_driver
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.identity import deployment_key
from airflow_spark_lifecycle.model.outcome import Attempt, Cause, EndState, Record, State
from airflow_spark_lifecycle.sweeper.plan import SweepPolicy, SweepTarget, decide
from tests.support.builders import at, exited, pod


@pytest.mark.parametrize(("cause", "action"), [(Cause.INTERRUPTED, "remove"), (Cause.END_UNKNOWN, None)])
def test_the_record_of_a_job_that_may_have_succeeded_stays_for_its_task(cause, action):
    record = Record((Attempt(EndState(State.LOST, cause, "", at(50)), "pi-driver", "d1", None, 0),))
    deleted = pod(phase="Succeeded", state=exited(0), deleted=51)
    deleted["metadata"].update(
        resourceVersion="1",
        finalizers=[metadata_keys.APPLICATION_FINALIZER],
        annotations={metadata_keys.RECORD_ANNOTATION: record.encode()},
    )
    application, policy = as_application(NATIVE, deleted), SweepPolicy("jobs", deployment_id="prod")
    swept = SweepTarget(application.target, deployment_key("prod"), application, [as_driver(NATIVE, deleted)])

    step = decide(swept, policy, at(7200)).step

    assert (step and step.action) == action
