"""The scheduling gate that keeps a driver pod from starting before the objects that it mounts exist."""

from airflow_spark_lifecycle.kube.resources import Object, dig
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.parsing.editing import append_once

_GATE = {"name": metadata_keys.LAUNCH_GATE}
# Before 1.7 it binds a gated pod, which the API server refuses, and it never tries again.
_YUNIKORN = "yunikorn"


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
