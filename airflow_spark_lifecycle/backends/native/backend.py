"""The backend for a driver pod with no SparkApplication, created by us or by spark-submit."""

from __future__ import annotations

from airflow_spark_lifecycle.backends.native import settings
from airflow_spark_lifecycle.backends.native.gate import is_gated
from airflow_spark_lifecycle.backends.protocol import Backend
from airflow_spark_lifecycle.kube.resources import PODS, Object, Selector, annotations_of
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.application import ApplicationStatus, Stage
from airflow_spark_lifecycle.model.driver import read_driver
from airflow_spark_lifecycle.spark.pod_memory import PodMemory, Role
from airflow_spark_lifecycle.spark.settings import Setting


class Native(Backend):
    resource = PODS

    def drivers_of(self, name: str) -> Selector:
        return Selector.named(name)

    def application_of(self, pod: Object) -> str | None:
        return str(pod["metadata"]["name"])

    def read_setting(self, application: Object | None, name: str) -> Setting:
        return settings.read_setting(application, name)

    def pod_memory(self, application: Object, role: Role) -> PodMemory:
        return settings.pod_memory(application, role)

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
