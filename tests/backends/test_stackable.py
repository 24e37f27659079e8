import re

import pytest

from airflow_spark_lifecycle import ManifestError
from airflow_spark_lifecycle.backends.builder import SparkApplicationBuilder
from airflow_spark_lifecycle.backends.registry import NATIVE, backend_of, operator_for
from airflow_spark_lifecycle.lifecycle.submit_request import SubmitRequest
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.identity import TaskIdentity, TaskTry, TryToken
from airflow_spark_lifecycle.model.stored import EPOCH
from airflow_spark_lifecycle.model.wait_spec import JobOptions, Origin

STACKABLE = operator_for("spark.stackable.tech/v1alpha1")
WAIT = "spark.kubernetes.submission.waitAppCompletion"


def submitted(spec, text="pi"):
    builder = SparkApplicationBuilder(STACKABLE, {"spec": spec})
    origin = Origin(TaskIdentity(text, text, text, text, -1, 0), JobOptions(hold=True))
    job = SubmitRequest(builder, "default", text, origin, TaskTry(origin.task, TryToken(1, EPOCH)))
    return builder.build(job.tracking_metadata(job.name_avoiding(), "abc")).body


def test_nothing_that_we_add_to_the_submit_script_needs_quoting():
    conf = submitted({}, text='a "b" $(c) `d` \\')["spec"]["sparkConf"]

    assert conf
    assert all(re.fullmatch(r"[\w./-]+", text) for entry in conf.items() for text in entry)


def test_pods_are_marked_by_fields_that_a_merged_template_does_not_replace():
    body = submitted({})
    spec = body["spec"]

    for role in ("driver", "executor"):
        assert spec["sparkConf"][f"spark.kubernetes.{role}.label.{metadata_keys.SUBMISSION_LABEL}"] == "abc"
    assert spec["env"] == [{"name": "SPARK_APPLICATION_NAME", "value": body["metadata"]["name"]}]


def test_the_driver_is_held_and_the_application_is_not():
    body = submitted({"driver": {"podOverrides": {"metadata": {"finalizers": ["example.com/mine"]}}}})

    assert body["spec"]["driver"]["podOverrides"]["metadata"]["finalizers"] == [
        "example.com/mine",
        metadata_keys.DRIVER_FINALIZER,
    ]
    assert "finalizers" not in body["metadata"]


def test_the_user_may_have_the_submit_pod_wait():
    assert submitted({})["spec"]["sparkConf"][WAIT] == "false"
    assert submitted({"sparkConf": {WAIT: "true"}})["spec"]["sparkConf"][WAIT] == "true"


def test_client_mode_is_refused():
    with pytest.raises(ManifestError, match="no driver pod"):
        submitted({"mode": "client"})


@pytest.mark.parametrize(
    ("manager", "backend"), [("spark.stackable.tech_sparkapplication", STACKABLE), ("Helm", NATIVE)]
)
def test_the_instance_label_alone_does_not_make_a_driver_stackables(manager, backend):
    labels = {"app.kubernetes.io/instance": "job", "app.kubernetes.io/managed-by": manager}

    assert backend_of({"metadata": {"labels": labels}}) is backend
