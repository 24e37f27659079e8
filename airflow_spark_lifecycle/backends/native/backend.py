"""The backend for a driver pod with no SparkApplication, with the gate and the annotation that we give our own."""

from __future__ import annotations

from airflow_spark_lifecycle.backends.native.conf import described
from airflow_spark_lifecycle.backends.protocol import Backend
from airflow_spark_lifecycle.kube.resources import PODS, Object, Selector, annotations_of, dig
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.application import ApplicationStatus, Stage
from airflow_spark_lifecycle.model.driver import read_driver
from airflow_spark_lifecycle.model.metadata_keys import SETTINGS_ANNOTATION
from airflow_spark_lifecycle.model.stored import Json, decode, encode
from airflow_spark_lifecycle.parsing.editing import append_once
from airflow_spark_lifecycle.spark.pod_memory import MEMORY_PROPERTIES, PodMemory, Role, read_pod_memory
from airflow_spark_lifecycle.spark.properties import Conf
from airflow_spark_lifecycle.spark.settings import PROPERTIES, Setting

_ARGUMENTS = {"application": "application", "main_class": "java_class"}
_IS_JVM = "is_jvm"
# Keeps a driver pod from starting before the objects that it mounts exist.
_GATE = {"name": metadata_keys.LAUNCH_GATE}
# Before 1.7 it binds a gated pod, which the API server refuses, and it never tries again.
_YUNIKORN = "yunikorn"


class Native(Backend):
    resource = PODS

    def drivers_of(self, name: str) -> Selector:
        return Selector.named(name)

    def application_of(self, pod: Object) -> str | None:
        return str(pod["metadata"]["name"])

    def read_setting(self, application: Object | None, name: str) -> Setting:
        known = PROPERTIES[name]
        if known.key is None:
            return Setting(_ARGUMENTS[name])
        annotated = _annotated(application)
        value = str(annotated.get(known.key, "")) if annotated is not None and known.has_short_value else None
        spelling = described(known.key)
        return Setting(f'conf["{spelling}"]' if spelling == known.key else spelling, value, known.default)

    def pod_memory(self, application: Object, role: Role) -> PodMemory:
        if _IS_JVM not in (annotated := _annotated(application) or {}):
            raise ValueError("The driver pod has no annotation with the job's sizes.")
        return read_pod_memory(annotated, role, is_jvm=bool(annotated[_IS_JVM]))

    def read_status(self, application: Object) -> ApplicationStatus:
        driver = read_driver(application)
        stage = Stage.FINAL if driver.ended else Stage.RUNNING if driver.running else Stage.STARTING
        return ApplicationStatus(
            driver.phase,
            stage,
            spark_application_id=driver.spark_application_id,
            # Earlier releases set only the gate.
            awaits_dependents=metadata_keys.LAUNCHING_ANNOTATION in annotations_of(application)
            or is_gated(application),
        )


def annotate_settings(pod: Object, conf: Conf, *, is_jvm: bool) -> None:
    """Annotates the pod with the settings that advice may name, since we may not read the Secret that has them."""
    keys = {*MEMORY_PROPERTIES, *(each.key for each in PROPERTIES.values() if each.has_short_value)}
    annotated = {key: value for key, value in sorted(conf.items()) if key in keys}
    pod["metadata"].setdefault("annotations", {})[SETTINGS_ANNOTATION] = encode({**annotated, _IS_JVM: is_jvm})


def _annotated(pod: Object | None) -> Json | None:
    return decode(dig(pod, "metadata", "annotations", SETTINGS_ANNOTATION), dict)


def hold_until_launched(pod: Object) -> None:
    """Adds the gate, and an annotation that says objects are still to be created: a webhook may drop the gate."""
    pod["metadata"]["annotations"][metadata_keys.LAUNCHING_ANNOTATION] = "true"
    if pod["spec"].get("schedulerName") != _YUNIKORN:
        append_once(pod["spec"], "schedulingGates", dict(_GATE))


def is_gated(pod: Object) -> bool:
    return _GATE in (dig(pod, "spec", "schedulingGates") or ())


def scheduler_warning(stored_pod: Object) -> str | None:
    """A warning if the gated pod has gone to YuniKorn. Its webhook does that, so it shows only after the create."""
    if not is_gated(stored_pod) or stored_pod["spec"].get("schedulerName") != _YUNIKORN:
        return None
    return (
        "The cluster gave the driver to YuniKorn while it had our scheduling gate. YuniKorn before 1.7 may never "
        "schedule such a pod (PodBindFailure). Set spark.kubernetes.scheduler.name=yunikorn, and it gets no gate."
    )
