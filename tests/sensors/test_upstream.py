"""What the sensor's look at earlier tasks costs."""

from dataclasses import dataclass, field

from airflow import DAG

from airflow_spark_lifecycle import SparkApplicationOperator, SparkApplicationSensor, clock
from airflow_spark_lifecycle.compat import BaseOperator
from airflow_spark_lifecycle.model.outcome import Cause, EndState, Outcome, State
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef, WaitRole, WaitSpec
from airflow_spark_lifecycle.sensors.upstream import recall
from airflow_spark_lifecycle.tasks.results import OUTCOME_KEY, WAIT_SPEC_KEY
from tests.support.offline import KUBEFLOW


class Pod(BaseOperator):
    template_fields = ("namespace",)
    namespace = "jobs"


@dataclass
class XComs:
    map_index: int = -1
    stored: dict = field(default_factory=dict)
    requests: int = 0
    rows: int = 0

    def record(self, task_id, name, index=-1, role=WaitRole.MANAGER, cause=Cause.COMPLETED, namespace="jobs"):
        outcome = Outcome(EndState(State.SUCCEEDED, cause, task_id, clock.now()), name, namespace)
        self.stored[task_id, WAIT_SPEC_KEY, index] = WaitSpec(ApplicationRef(KUBEFLOW, namespace, name), role).to_json()
        self.stored[task_id, OUTCOME_KEY, index] = outcome.to_xcom()

    def xcom_pull(self, task_ids, key, map_indexes=None):
        found = [
            value for at, value in self.stored.items() if at[:2] == (task_ids, key) and map_indexes in (None, at[2])
        ]
        self.requests, self.rows = self.requests + 1, self.rows + len(found)
        return found[0] if len(found) == 1 else found or None


def test_a_long_dag_costs_two_requests():
    xcoms = XComs()
    with DAG("long"):
        last = Pod(task_id="start")
        for number in range(50):
            last = last >> SparkApplicationOperator(task_id=f"job{number}") >> Pod(task_id=f"pod{number}")
            xcoms.record(f"job{number}", "same-name")
        sensor = last >> SparkApplicationSensor(task_id="sensor", application_name="same-name")

    _, outcome = recall(sensor, xcoms, "same-name", None)

    assert (outcome.end_state.message, xcoms.requests) == ("job49", 2)
    assert recall(sensor, xcoms, "same-name", "elsewhere") is None
    assert xcoms.requests == 2 + 50


def test_a_mapped_sensor_reads_only_its_twin_if_that_is_the_one():
    xcoms = XComs(map_index=7)
    with DAG("wide"):
        jobs = SparkApplicationOperator.partial(task_id="job").expand(name=["job"] * 100)
        sensor = jobs >> SparkApplicationSensor(task_id="sensor", application_name="any")
    for index in range(100):
        xcoms.record("job", f"job-{index}", index)

    assert recall(sensor, xcoms, "job-7", "jobs")[1].application_name == "job-7"
    assert xcoms.rows == 2
    assert recall(sensor, xcoms, "job-93", "jobs")[1].application_name == "job-93"


def test_an_earlier_watchers_timeout_is_not_the_jobs():
    xcoms = XComs()
    with DAG("twice"):
        first = SparkApplicationSensor(task_id="first", application_name="job")
        sensor = first >> SparkApplicationSensor(task_id="second", application_name="job")

    xcoms.record("first", "job", role=WaitRole.READER, cause=Cause.EXECUTION_TIMEOUT)
    assert recall(sensor, xcoms, "job", None)[1] is None
    xcoms.record("first", "job", role=WaitRole.MANAGER, cause=Cause.EXECUTION_TIMEOUT)
    assert recall(sensor, xcoms, "job", None)[1].end_state.cause is Cause.EXECUTION_TIMEOUT
