"""Puts the metadata by which a task finds and holds its job on the objects that a backend builds."""

from __future__ import annotations

from airflow_spark_lifecycle.backends.protocol import TrackingMetadata
from airflow_spark_lifecycle.kube.resources import Object
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.parsing.editing import append_once, section


def add_tracking_metadata(body: Object, tracking: TrackingMetadata, *, hold: bool) -> None:
    metadata = section(body, "metadata")
    metadata.pop("generateName", None)
    metadata.update(name=tracking.name, namespace=tracking.namespace)
    section(body, "metadata", "labels").update(tracking.labels)
    section(body, "metadata", "annotations").update(tracking.annotations)
    if hold:
        append_once(metadata, "finalizers", metadata_keys.APPLICATION_FINALIZER)


def add_active_deadline(pod: Object, seconds: int) -> None:
    """A shorter limit of the user's own stays. The annotation tells whose limit it is."""
    own = section(pod, "spec").get("activeDeadlineSeconds")
    if own is None or (isinstance(own, int) and own > seconds):
        pod["spec"]["activeDeadlineSeconds"] = seconds
        section(pod, "metadata", "annotations")[metadata_keys.ACTIVE_DEADLINE_ANNOTATION] = str(seconds)
