"""The labels and annotations of the driver and the executors."""

import re
from collections.abc import Mapping

from airflow_spark_lifecycle.backends.native.conf import with_prefix
from airflow_spark_lifecycle.backends.native.draft import DriverDraft
from airflow_spark_lifecycle.backends.native.job import SparkJob
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.kube.resources import dig
from airflow_spark_lifecycle.model.metadata_keys import APP_ID_LABEL, ROLE_LABEL
from airflow_spark_lifecycle.spark.values import check_label, check_metadata_key

DEFAULT_CONTAINER_ANNOTATION = "kubectl.kubernetes.io/default-container"
_RESERVED = {
    APP_ID_LABEL,
    ROLE_LABEL,
    "spark-app-name",
    "spark-version",
    "spark-exec-id",
    "spark-exec-resourceprofile-id",
}


def label_properties(job: SparkJob, labels: Mapping[str, str]) -> dict[str, str]:
    """The properties that give the driver and the executors these labels, except where a template has its own."""
    templates = {"driver": job.driver_pod_template, "executor": job.executor_pod_template}
    return {
        f"spark.kubernetes.{role}.label.{key}": value
        for role, template in templates.items()
        for key, value in labels.items()
        if dig(template, "metadata", "labels", key) is None
    }


def add_metadata(draft: DriverDraft, labels: Mapping[str, str]) -> None:
    metadata = draft.pod["metadata"]
    metadata["labels"] = {
        **metadata.get("labels", {}),
        **custom_labels(draft, "spark.kubernetes.driver.label.", labels),
        **labels,
        APP_ID_LABEL: draft.app_id,
        ROLE_LABEL: "driver",
        "spark-app-name": re.sub(r"[^a-z0-9]+", "-", draft.conf["spark.app.name"].strip().lower())[:63].strip("-"),
    }
    annotations = metadata["annotations"] = {
        **metadata.get("annotations", {}),
        **custom_annotations(draft, "spark.kubernetes.driver.annotation."),
    }
    if annotations.setdefault(DEFAULT_CONTAINER_ANNOTATION, draft.container["name"]) != draft.container["name"]:
        raise ManifestError(
            f"The annotation {DEFAULT_CONTAINER_ANNOTATION} must name the driver container, "
            f"{draft.container['name']!r}: the job's result is read from the container that it names."
        )

    # A bad label would let the driver start, and then keep it from creating any executor.
    custom_labels(draft, "spark.kubernetes.executor.label.", labels)
    custom_annotations(draft, "spark.kubernetes.executor.annotation.")
    draft.conf.update({f"spark.kubernetes.executor.label.{key}": value for key, value in labels.items()})


def custom_labels(draft: DriverDraft, prefix: str, own: Mapping[str, str]) -> dict[str, str]:
    labels = _with_ids(draft, prefix)
    for key, value in labels.items():
        if key in _RESERVED or own.get(key, value) != value:
            raise ManifestError(f"{prefix}{key} can't be honoured: that label identifies the run.")
        check_label(prefix + key, key, value)
    return labels


def custom_annotations(draft: DriverDraft, prefix: str) -> dict[str, str]:
    annotations = _with_ids(draft, prefix)
    for key in annotations:
        check_metadata_key(prefix + key, key.lower())
    return annotations


def _with_ids(draft: DriverDraft, prefix: str) -> dict[str, str]:
    executor_id = "1" if prefix.startswith("spark.kubernetes.executor.") else ""
    return {
        key: value.replace("{{APP_ID}}", draft.app_id).replace("{{EXECUTOR_ID}}", executor_id)
        for key, value in with_prefix(draft.conf, prefix).items()
    }
