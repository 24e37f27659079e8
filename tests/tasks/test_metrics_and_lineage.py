"""Against stand-ins for StatsD and the OpenLineage provider. tests/matrix has the real ones."""

from datetime import timedelta
from unittest import mock

import pytest
from airflow.providers.common.compat.openlineage.utils import spark

from airflow_spark_lifecycle import SparkApplicationOperator
from airflow_spark_lifecycle.tasks import lineage, publishers
from tests.scenarios.jobs import Job, kubeflow
from tests.support.offline import APACHE, KUBEFLOW, STACKABLE, manifest, sent
from tests.support.tasks import Task

PARENT = {"spark.openlineage.parentJobName": "scenario.job"}
TRANSPORT = {"spark.openlineage.transport.url": "http://lineage", "spark.openlineage.transport.headers.X": "hush-hush"}


def test_a_job_that_a_retry_adopts_is_counted_once(world, monkeypatch):
    monkeypatch.setattr(publishers, "Stats", stats := mock.Mock())
    arguments = {"task_id": "job", "kubernetes_conn_id": world.connections["worker"]}
    task = Task(world, lambda: kubeflow.operator(world, Job(last_words="sleep 1"), **arguments), retries=1)
    first = task.start()
    first.until_logged("driver is ready")
    first.kill("running")
    second = task.start()
    second.until_logged("Adopted")
    world.exit(world.running_driver(), 3)
    second.error()

    tags = {"dag_id": "scenario", "task_id": "job"}
    names = ("submitted", "adopted", "outcome.driver_failed")
    assert stats.incr.mock_calls[:3] == [mock.call(f"spark_lifecycle.{name}", tags=tags) for name in names]
    report, counted = second.ti.xcoms["report"], [call.args for call in stats.incr.mock_calls[3:]]
    assert [each for each in counted if "memory" in each[0]] == [
        ("spark_lifecycle.memory_gib_seconds", round(report["memory_gib_seconds"]))
    ]
    timings = dict(call.args for call in stats.timing.mock_calls)
    assert timings["spark_lifecycle.time_held"] >= timedelta(0)
    assert timings["spark_lifecycle.time_running"] == timedelta(seconds=report["running_seconds"])


@pytest.fixture
def provider(monkeypatch):
    for kind, added in (("parent_job", PARENT), ("transport", TRANSPORT)):
        name = f"inject_{kind}_information_into_spark_properties"
        monkeypatch.setattr(spark, name, lambda properties, context, added=added: {**properties, **added})


@pytest.mark.parametrize("api_version", [KUBEFLOW, APACHE, STACKABLE])
def test_lineage_is_added_only_when_the_provider_is_set_to(provider, monkeypatch, api_version):
    task = SparkApplicationOperator(task_id="job", template_spec=manifest(api_version, sparkConf={"spark.own": "1"}))
    assert "openlineage" not in str(sent(task).spec)

    monkeypatch.setenv("AIRFLOW__OPENLINEAGE__SPARK_INJECT_PARENT_JOB_INFO", "True")
    conf = sent(task).spec["sparkConf"]

    assert conf.items() >= {"spark.own": "1", **PARENT}.items()
    assert not conf.keys() & TRANSPORT.keys()


def test_the_transports_headers_are_masked_and_the_users_values_stay(provider, monkeypatch):
    monkeypatch.setattr(lineage, "mask_secret", (masked := []).append)

    added = lineage.spark_properties({"spark.openlineage.transport.url": "http://own"}, {}, transport=True)

    assert added == {"spark.openlineage.transport.headers.X": "hush-hush"}
    assert masked == ["hush-hush"]


def test_any_secret_of_the_transport_is_masked(monkeypatch):
    added = {"spark.openlineage.transport.properties.ssl.key.password": "hush-hush"}
    monkeypatch.setattr(spark, "inject_transport_information_into_spark_properties", lambda *_: added)
    monkeypatch.setattr(lineage, "mask_secret", (masked := []).append)

    lineage.spark_properties({}, {}, transport=True)

    assert masked == ["hush-hush"]


def test_a_broken_transport_does_not_stop_the_job(provider, monkeypatch):
    monkeypatch.setattr(spark, "inject_transport_information_into_spark_properties", lambda *_: 1 / 0)

    assert lineage.spark_properties({}, {}, parent=True, transport=True) == PARENT


def test_lineage_stays_text_in_stackables_script(monkeypatch):
    monkeypatch.setattr(lineage, "spark_properties", lambda *_: {"spark.openlineage.parentJobName": "a$(id)"})
    task = SparkApplicationOperator(task_id="job", template_spec=manifest(STACKABLE))

    assert sent(task).spec["sparkConf"]["spark.openlineage.parentJobName"] == 'a\\$""(id)'
