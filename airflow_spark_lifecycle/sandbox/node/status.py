"""A pod's phase and conditions, from its containers."""

from collections.abc import Collection

from airflow_spark_lifecycle.kube.resources import Object
from airflow_spark_lifecycle.sandbox.node.container import Container


def phase(containers: Collection[Container], *, ended: bool) -> str:
    """A native sidecar's exit code doesn't count. That of any other container does."""
    if ended:
        return "Succeeded" if all(each.exit_code == 0 or each.is_native_sidecar for each in containers) else "Failed"
    return "Running" if all(each.started.is_set() for each in containers) else "Pending"


def conditions(containers: Collection[Container], pod_phase: str) -> list[Object]:
    incomplete = [each.name for each in containers if each.init and not _has_initialized(each)]
    unready = [each.name for each in containers if not each.ready]
    readiness: Object = _unless(unready, "ContainersNotReady", "unready")
    if reason := {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(pod_phase):
        readiness = {"status": "False", "reason": reason, "message": None}
    return [
        {"type": "Initialized", **_unless(incomplete, "ContainersNotInitialized", "incomplete")},
        {"type": "Ready", **readiness},
        {"type": "ContainersReady", **readiness},
    ]


def _has_initialized(container: Container) -> bool:
    return container.started.is_set() if container.is_native_sidecar else container.exit_code == 0


def _unless(names: list[str], reason: str, adjective: str) -> Object:
    if not names:
        return {"status": "True", "reason": None, "message": None}
    return {"status": "False", "reason": reason, "message": f"containers with {adjective} status: [{' '.join(names)}]"}
