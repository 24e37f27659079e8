"""Says which task runs a job: in its pods' labels, and to Spark's OpenLineage listener."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from airflow_spark_lifecycle import compat
from airflow_spark_lifecycle.compat import conf, mask_secret
from airflow_spark_lifecycle.masking import secrets_in

_log = logging.getLogger(__name__)


def spark_properties(
    given: Mapping[str, Any], context: Any, *, parent: bool | None = None, transport: bool | None = None
) -> dict[str, str]:
    """What to add to the job's `given` Spark properties. `None` means as `[openlineage]` says."""
    parent = _is_set("spark_inject_parent_job_info") if parent is None else parent
    transport = _is_set("spark_inject_transport_info") if transport is None else transport
    if not (parent or transport):
        return {}
    # Loads the OpenLineage provider, if there is one.
    from airflow.providers.common.compat.openlineage.utils import spark

    properties: dict[str, Any] = {}
    try:
        properties.update(given)
        if parent:
            properties = spark.inject_parent_job_information_into_spark_properties(properties, context)
        if transport:
            properties = spark.inject_transport_information_into_spark_properties(properties, context)
    except Exception as error:
        # Its message can quote the transport's settings.
        _log.warning("The job runs without some OpenLineage details: the provider raised %s.", type(error).__name__)
    added = {key: str(value) for key, value in properties.items() if key not in given}
    for secret in secrets_in(added):
        mask_secret(secret)
    return added


def _is_set(option: str) -> bool:
    return bool(conf.getboolean("openlineage", option, fallback=False))


def task_labels(ti: Any) -> dict[str, str]:
    """The pod labels that `SparkKubernetesOperator` sets. Dashboards and network policies select on them."""
    # This loads the Kubernetes clients, which is too slow to do whenever a DAG file is parsed.
    from airflow.providers.cncf.kubernetes.pod_generator import make_safe_label_value

    labels = {name: getattr(ti, name) for name in ("dag_id", "task_id", "run_id", "try_number")}
    if (map_index := compat.map_index_of(ti)) >= 0:
        labels["map_index"] = map_index
    # An id with no ASCII letter or digit would come back as "-" and a hash, which is no valid label.
    safe = {name: make_safe_label_value(str(value)).lstrip("-") for name, value in labels.items()}
    return {**safe, "spark_kubernetes_operator": "True"}
