"""A manifest for each Spark operator, and what is submitted for it."""

import pytest

from airflow_spark_lifecycle import SparkApplicationOperator
from airflow_spark_lifecycle.sandbox.controllers import apache_submission, kubeflow_submission, stackable_submission
from tests.support.offline import APACHE, KUBEFLOW, STACKABLE, sent

K8S = "spark.kubernetes"
MINIMAL = {
    KUBEFLOW: {"sparkVersion": "4.0.1", "mainApplicationFile": "local:///job.py"},
    APACHE: {"pyFiles": "local:///job.py"},
    STACKABLE: {"sparkImage": {"productVersion": "4.0.1"}, "mainApplicationFile": "local:///job.py"},
}
MAIN_FIELDS = {KUBEFLOW: "mainApplicationFile", APACHE: "pyFiles", STACKABLE: "mainApplicationFile"}
every_operator = pytest.mark.parametrize("api_version", MINIMAL)


def submitted(api_version, spec=None, *, variables=None, **arguments):
    spec = {**MINIMAL[api_version], **(spec or {})}
    body = {"apiVersion": api_version, "kind": "SparkApplication", "metadata": {"namespace": "jobs"}, "spec": spec}
    return sent(SparkApplicationOperator(task_id="job", template_spec=body, **arguments), **(variables or {}))


def driver_of(result):
    """The pod that the sandbox's stand-in for that Spark operator would create."""
    body = {**result.body, "metadata": {**result.body["metadata"], "uid": "uid"}}
    if body["apiVersion"] == STACKABLE:
        return stackable_submission.plan(body).driver
    return (
        apache_submission.plan(body, 0) if body["apiVersion"] == APACHE else kubeflow_submission.plan(body, "")
    ).driver


def env_of(pod):
    return {each["name"]: each.get("value") for each in pod["spec"]["containers"][-1]["env"]}
