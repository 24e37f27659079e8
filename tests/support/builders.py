"""Pods and applications as the API server shows them."""

import pendulum

from airflow_spark_lifecycle.backends.kubeflow.backend import Kubeflow
from airflow_spark_lifecycle.lifecycle.api import as_application, as_driver
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.job_result import read_job_result
from airflow_spark_lifecycle.model.outcome import Cause, EndState, Outcome, State
from airflow_spark_lifecycle.model.stored import EPOCH

START = pendulum.datetime(2026, 1, 1)
KUBEFLOW = Kubeflow()


def at(seconds):
    return START.add(seconds=seconds)


def stamp(seconds):
    return at(seconds).to_iso8601_string()


def pod(name="pi-driver", *, uid="d1", created=1, phase="Running", state=None, deleted=None, attempt="a1", **status):
    labels = {
        "spark-role": "driver",
        metadata_keys.SUBMISSION_LABEL: "s",
        "sparkoperator.k8s.io/submission-id": attempt,
    }
    metadata = {"name": name, "namespace": "jobs", "uid": uid, "labels": labels, "creationTimestamp": stamp(created)}
    metadata["finalizers"] = [metadata_keys.DRIVER_FINALIZER]
    if deleted is not None:
        metadata["deletionTimestamp"] = stamp(deleted)
    containers = [{"name": metadata_keys.DRIVER_CONTAINER, "state": state or {"running": {"startedAt": stamp(2)}}}]
    spec = {"nodeName": "node", "containers": [{"name": "a-sidecar"}, {"name": metadata_keys.DRIVER_CONTAINER}]}
    return {"metadata": metadata, "spec": spec, "status": {"phase": phase, "containerStatuses": containers, **status}}


def exited(code, reason="Error", finished=50):
    return {"terminated": {"exitCode": code, "reason": reason, "startedAt": stamp(2), "finishedAt": stamp(finished)}}


def driver(**fields):
    return as_driver(KUBEFLOW, pod(**fields))


def limited_driver(seconds, *, started=1, **fields):
    """With an activeDeadlineSeconds of ours."""
    limited = pod(startTime=stamp(started), **fields)
    limited["spec"]["activeDeadlineSeconds"] = seconds
    limited["metadata"]["annotations"] = {metadata_keys.ACTIVE_DEADLINE_ANNOTATION: str(seconds)}
    return as_driver(KUBEFLOW, limited)


def application(state="RUNNING", *, error="", spec=None, annotations=None, **metadata):
    metadata = {
        "name": "pi",
        "namespace": "jobs",
        "uid": "app",
        "resourceVersion": "1",
        "creationTimestamp": stamp(0),
        "labels": {metadata_keys.SUBMISSION_LABEL: "s"},
        "annotations": annotations,
        "finalizers": [metadata_keys.APPLICATION_FINALIZER],
        **metadata,
    }
    status = {"applicationState": {"state": state, "errorMessage": error}, "submissionID": "a1", "executionAttempts": 1}
    return as_application(KUBEFLOW, {"metadata": metadata, "spec": spec or {}, "status": status})


def outcome_with(message):
    return Outcome(EndState(State.SUCCEEDED, Cause.COMPLETED, "", EPOCH), "job", "spark", termination_message=message)


def result_from(message):
    return read_job_result(outcome_with(message))
