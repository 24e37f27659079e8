"""An observer or a publisher that fails changes neither the task's state nor its clean-up."""

import pytest

from airflow_spark_lifecycle.diagnosis.log_end import LogEndReader
from airflow_spark_lifecycle.lifecycle.timeline import StatusLogger
from airflow_spark_lifecycle.links import Links
from airflow_spark_lifecycle.logs.driver_log import DriverLogs
from airflow_spark_lifecycle.report.usage_recorder import UsageRecorder
from airflow_spark_lifecycle.tasks.publishers import LinkPublisher, LogPublisher, MetricsPublisher, XComPublisher
from tests.scenarios.jobs import Job

pytestmark = pytest.mark.backends("kubeflow")

OBSERVING = ("changed", "waiting", "before_release", "failed", "finished", "close")
PUBLISHING = ("submitted", "finished", "measured", "cleaned_up")


def fail(*args, **kwargs):
    raise RuntimeError("a bug")


@pytest.mark.parametrize("exit_code", [0, 3])
def test_every_observer_and_publisher_fails(world, task, monkeypatch, exit_code):
    broken = dict.fromkeys((StatusLogger, DriverLogs, LogEndReader, Links, UsageRecorder), OBSERVING)
    broken |= dict.fromkeys((XComPublisher, LinkPublisher, LogPublisher, MetricsPublisher), PUBLISHING)
    for cls, methods in broken.items():
        for method in methods:
            monkeypatch.setattr(cls, method, fail)
    job = task(Job(f"exit {exit_code}"))
    run = job.start()

    assert (run.error().outcome if exit_code else run.result())["exit_code"] == exit_code
    assert [cls for cls in broken if f"{cls.__name__} failed" not in job.log] == []
    world.assert_nothing_left(drivers=1)


def test_the_log_names_the_server_and_ends_in_a_sentence(world, task):
    job = task(Job("exit 0"))
    name = job.start().result()["application_name"]

    assert job.log.lines[-1] == f"Spark application {world.namespace}/{name} succeeded. The driver exited with code 0."
    assert "The Kubernetes API server is https://" in str(job.log).partition("Submitted")[0]


@pytest.mark.parametrize("retries", [0, 1])
def test_an_outcome_that_cannot_be_saved_keeps_its_application_only_for_a_retry(world, task, retries):
    job = task(Job("exit 0"), retries=retries)
    job.store.set = fail

    assert job.start().result()["state"] == "succeeded"
    assert ("is left for a retry" in job.log) == bool(world.reread(world.application())) == bool(retries)
