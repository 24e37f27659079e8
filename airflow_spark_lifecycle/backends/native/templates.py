"""The driver's and the executors' pod templates."""

import json
from collections.abc import Mapping
from typing import Any

from airflow_spark_lifecycle.backends.native.draft import DriverDraft
from airflow_spark_lifecycle.backends.pod_templates import read_template, spark_container
from airflow_spark_lifecycle.backends.secret_values import SecretMover
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.spark.properties import Conf

_DEFAULT_MESSAGE_PATH = "/dev/termination-log"
_EXECUTOR_TEMPLATE_DIR = "/opt/spark/pod-template"
_EXECUTOR_TEMPLATE_FILE = "pod-spec-template.yml"


def initial_pod(template: Mapping[str, Any] | None, conf: Conf, *, name: str, namespace: str) -> Json:
    """A copy of the driver's template, with the driver container first."""
    setting = "driver_pod_template"
    pod = read_template(setting, {} if template is None else template, namespace)
    if pod["spec"].get("nodeName"):
        raise ManifestError(f"{setting}: a pod with spec.nodeName can't wait at a scheduling gate. Use nodeSelector.")
    if pod["spec"].setdefault("restartPolicy", "Never") != "Never":
        raise ManifestError(f"{setting}: spec.restartPolicy must be Never, or the job could run twice.")
    pod["metadata"].pop("generateName", None)
    pod["metadata"].update(name=name, namespace=namespace)

    containers = pod["spec"]["containers"] = pod["spec"].get("containers") or [{}]
    if template is not None:
        containers.insert(0, containers.pop(spark_container(pod, conf, "driver")))
    containers[0].setdefault("name", "spark-kubernetes-driver")
    return pod


def termination_message_path(template: Mapping[str, Any] | None, conf: Conf) -> str:
    """The file from which Kubernetes reads the driver container's termination message."""
    if template is None:
        return _DEFAULT_MESSAGE_PATH
    pod = read_template("driver_pod_template", template, namespace=None)
    container = (pod["spec"].get("containers") or [{}])[spark_container(pod, conf, "driver")]
    return container.get("terminationMessagePath") or _DEFAULT_MESSAGE_PATH


def add_executor_template(
    draft: DriverDraft, mover: SecretMover, template: Mapping[str, Any] | None, *, namespace: str
) -> None:
    if template is None:
        return
    setting = "executor_pod_template"
    pod = read_template(setting, template, namespace)
    spark_container(pod, draft.conf, "executor")
    # The file is in the Secret, but the driver makes pods of it.
    mover.move_from_containers((setting,), pod, every_variable=True)
    mover.refuse_credentials((setting,), pod)
    # JSON is YAML too, and leaves Spark's parser no string to mistake for a number or a boolean.
    draft.secret.put("executor-pod-template", json.dumps(pod, sort_keys=True), setting=setting)
    source = draft.secret.volume_source({"executor-pod-template": _EXECUTOR_TEMPLATE_FILE})
    draft.mount("pod-template-volume", source, _EXECUTOR_TEMPLATE_DIR, setting=setting)
    draft.conf["spark.kubernetes.executor.podTemplateFile"] = f"{_EXECUTOR_TEMPLATE_DIR}/{_EXECUTOR_TEMPLATE_FILE}"
