"""Which tasks get spare tries, and what they take from `default_args`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from airflow import DAG

from airflow_spark_lifecycle import SparkApplicationOperator, SparkApplicationSensor, SparkNativeOperator, compat
from airflow_spark_lifecycle.decorators.spark import spark_on_kubernetes_task
from airflow_spark_lifecycle.tasks.spare_tries import SPARE_TRIES


def count(spark, day):
    return day


KINDS = {
    "manifest": lambda **own: SparkApplicationOperator(task_id="job", application_file="job.yaml", **own),
    "native": lambda **own: SparkNativeOperator(task_id="job", application="job.py", **own),
    "sensor": lambda **own: SparkApplicationSensor(task_id="job", application_name="job", **own),
    "decorated": lambda **own: spark_on_kubernetes_task(count, **own)(1).operator,
    "mapped": lambda **own: SparkNativeOperator.partial(task_id="job", **own).expand(application=["job.py"]),
    "mapped function": lambda **own: spark_on_kubernetes_task(count, **own).expand(day=[1]).operator,
}


def make(kind, default_args=None, **own):
    with DAG("spare", default_args=default_args or {}):
        return KINDS[kind](**own)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("default_args", "own", "retries"),
    [({}, {}, SPARE_TRIES), ({}, {"retries": 0}, 0), ({"retries": 0}, {}, 0), ({"retries": 2}, {}, 2)],
)
def test_only_retries_that_nobody_has_set_are_spare(kind, default_args, own, retries):
    task, is_spare = make(kind, default_args, **own), not (default_args or own)

    assert task.retries == retries
    assert (task.retry_delay < timedelta(minutes=1)) == is_spare
    assert (task.partial_kwargs if "mapped" in kind else vars(task)).get("retries_are_spare", False) == is_spare


@pytest.mark.parametrize("kind", ["native", "mapped", "mapped function"])
def test_a_task_that_does_not_reattach_gets_none(kind):
    assert not make(kind, reattach_on_restart=False).retries


def test_airflows_own_default_counts_as_set(monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__DEFAULT_TASK_RETRIES", "2")

    assert not make("native").retries_are_spare


def test_retries_that_a_policy_sets_later_are_real():
    task = make("native")
    assert task.has_spare_tries
    task.retries = 2

    assert not task.has_spare_tries


def test_an_instance_of_a_mapped_task_knows_that_its_tries_are_spare():
    assert make("mapped").unmap({"application": "job.py"}).has_spare_tries


@pytest.mark.parametrize("kind", ["manifest", "native", "decorated", "mapped"])
def test_wait_for_completion_in_default_args_is_meant_for_other_operators(kind):
    def instance(task):
        return task.unmap({"application": "job.py"}) if kind == "mapped" else task

    for_others = {"wait_for_completion": False}

    assert instance(make(kind, for_others)).wait_for_completion
    assert kind == "decorated" or not instance(make(kind, for_others, wait_for_completion=False)).wait_for_completion


@pytest.mark.skipif(not compat.AIRFLOW_V_3_0_PLUS, reason="Airflow 2 has no supervisor")
def test_threads_take_turns_on_the_supervisors_channel(monkeypatch):
    from airflow.sdk.execution_time.comms import CommsDecoder

    together = threading.Barrier(2)

    def send(self, message):
        try:
            return together.wait(0.2) is not None
        except threading.BrokenBarrierError:
            return False

    monkeypatch.setattr(CommsDecoder, "send", send)
    monkeypatch.setattr(compat, "AIRFLOW_VERSION", (3, 1, 8))
    compat.lock_supervisor_channel.__wrapped__()

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda message: CommsDecoder.send(None, message), "ab")) == [False, False]
