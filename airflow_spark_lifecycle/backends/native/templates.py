"""The driver's and the executors' pod templates."""

import json
from collections.abc import Mapping
from typing import Any

from airflow_spark_lifecycle.backends.native.conf import Conf
from airflow_spark_lifecycle.backends.native.draft import DriverDraft, Json
from airflow_spark_lifecycle.backends.secret_values import SecretMover
from airflow_spark_lifecycle.errors import ManifestError

_DEFAULT_MESSAGE_PATH = "/dev/termination-log"
_EXECUTOR_TEMPLATE_DIR = "/opt/spark/pod-template"
_EXECUTOR_TEMPLATE_FILE = "pod-spec-template.yml"

# The fields that we read or add to. The API server validates the rest.
_CONTAINER_SHAPE = {
    "args": [str],
    "env": [{"name": str, "value": str}],
    "ports": [{"name": str}],
    "resources": {"limits": {}, "requests": {}},
    "securityContext": {},
    "volumeMounts": [{"name": str, "mountPath": str}],
}
_POD_SHAPE = {
    "metadata": {"annotations": {}, "finalizers": [str], "labels": {}},
    "spec": {
        "containers": [_CONTAINER_SHAPE],
        "imagePullSecrets": [{}],
        "initContainers": [_CONTAINER_SHAPE],
        "nodeSelector": {},
        "schedulingGates": [{}],
        "volumes": [{}],
    },
}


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


def spark_container(pod: Json, conf: Conf, role: str) -> int:
    key = f"spark.kubernetes.{role}.podTemplateContainerName"
    if key not in conf:
        return 0
    names = [container.get("name") for container in pod["spec"].get("containers", [])]
    if conf[key] not in names:
        raise ManifestError(f"{key} is {conf[key]!r}, and the {role}'s pod template has no such container.")
    return names.index(conf[key])


def read_template(setting: str, template: object, namespace: str | None) -> Json:
    if not isinstance(template, Mapping):
        raise ManifestError(f"{setting} must be a dict, not {type(template).__name__}.")
    try:
        pod: Json = json.loads(json.dumps(dict(template), allow_nan=False), object_hook=_without_nulls)
    except (TypeError, ValueError) as error:
        raise ManifestError(f"{setting} must hold only what JSON can: {error}.") from None
    if pod.get("kind", "Pod") != "Pod" or not pod.keys() <= {"apiVersion", "kind", "metadata", "spec", "status"}:
        raise ManifestError(f"{setting} must be a Pod, with its fields under 'metadata' and 'spec'.")
    _check_shape(setting, pod, _POD_SHAPE)
    metadata = pod.get("metadata", {})
    if namespace is not None and metadata.get("namespace", namespace) != namespace:
        raise ManifestError(f"{setting}: metadata.namespace differs from the job's namespace, {namespace!r}.")
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod.get("spec", {})}


def _without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _check_shape(path: str, value: Any, shape: Any) -> None:
    expected = shape if isinstance(shape, type) else type(shape)
    if not isinstance(value, expected):
        raise ManifestError(f"{path} must be a {expected.__name__}, not {type(value).__name__}.")
    if isinstance(value, dict):
        for key in sorted(shape.keys() & value.keys()):
            _check_shape(f"{path}.{key}", value[key], shape[key])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _check_shape(f"{path}[{index}]", item, shape[0])
