"""What the task adds to the user's manifest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow.providers.cncf.kubernetes.pod_generator import make_safe_label_value

from airflow_spark_lifecycle import compat
from airflow_spark_lifecycle.backends.manifest import section
from airflow_spark_lifecycle.kube.resources import Object, dig
from airflow_spark_lifecycle.manifests.kinds import KUBEFLOW_API_VERSION

KUBEFLOW_FIELDS = {
    "image": ("spec", "image"),
    "code_path": ("spec", "mainApplicationFile"),
    "termination_grace_period": ("spec", "driver", "terminationGracePeriodSeconds"),
}
"""By the operator's argument that sets them."""

_XCOM_SIDECAR = "airflow-xcom-sidecar"


def set_field(manifest: Object, argument: str, value: Any) -> None:
    *parents, key = KUBEFLOW_FIELDS[argument]
    section(manifest, *parents)[key] = value


def task_labels(ti: Any) -> dict[str, str]:
    """The same as `SparkKubernetesOperator`'s, which dashboards and network policies select on."""
    labels = {name: getattr(ti, name) for name in ("dag_id", "task_id", "run_id", "try_number")}
    if (map_index := compat.map_index_of(ti)) >= 0:
        labels["map_index"] = map_index
    # An id with no ASCII letter or digit would come back as "-" and a hash, which is no valid label.
    safe = {name: make_safe_label_value(str(value)).lstrip("-") for name, value in labels.items()}
    return {**safe, "spark_kubernetes_operator": "True"}


def label_pods(manifest: Object, labels: Mapping[str, str]) -> None:
    for role in ("driver", "executor"):
        if manifest["apiVersion"] == KUBEFLOW_API_VERSION:
            section(manifest, "spec", role, "labels").update(labels)
        else:
            add_properties(manifest, {f"spark.kubernetes.{role}.label.{key}": value for key, value in labels.items()})


def add_properties(manifest: Object, properties: Mapping[str, str]) -> None:
    if properties:
        section(manifest, "spec", "sparkConf").update(properties)


def has_xcom_sidecar(manifest: Object) -> bool:
    driver = section(manifest, "spec", "driver") if manifest["apiVersion"] == KUBEFLOW_API_VERSION else {}
    lists = (driver.get("sidecars"), dig(driver, "template", "spec", "containers"))
    containers = (each for entries in lists if isinstance(entries, list) for each in entries)
    return any(isinstance(each, dict) and each.get("name") == _XCOM_SIDECAR for each in containers)
