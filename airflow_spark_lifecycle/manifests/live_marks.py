"""Remove what ties a manifest to an object that exists already, so that it can be submitted as a new one."""

from __future__ import annotations

import re
from typing import Any

_SET_BY_SERVER = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_ARGO_CD_PREFIX = "argocd.argoproj.io/"
_INSTANCE_LABEL = "app.kubernetes.io/instance"
_OURS = re.compile(r"(spark\.kubernetes\.[a-z.]+\.(label|annotation)\.)?airflow-spark-lifecycle/")
_MAY_HOLD_OURS = ("annotations", "finalizers", "labels", "sparkConf")


def remove_live_marks(body: dict[str, Any], warnings: list[str]) -> None:
    body.pop("status", None)
    _remove_ours(body)
    metadata = body.setdefault("metadata", {})
    exported = "uid" in metadata or "resourceVersion" in metadata
    for field in _SET_BY_SERVER:
        metadata.pop(field, None)
    for field in ("ownerReferences", "finalizers"):
        if metadata.pop(field, None) and not exported:
            warnings.append(f"metadata.{field} is left out: the task decides when its application goes")
    if metadata.get("name"):
        metadata.pop("generateName", None)
    _remove_tracking(metadata, exported, warnings)


def _remove_tracking(metadata: dict[str, Any], exported: bool, warnings: list[str]) -> None:
    """Argo CD prunes an object that carries its marks and is not in Git, which would stop the job."""
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    annotations.pop(_LAST_APPLIED, None)
    tracked = False
    for marks in (labels, annotations):
        for key in [key for key in marks if key.startswith(_ARGO_CD_PREFIX)]:
            del marks[key]
            tracked = True
    # Argo CD's default mark before 3.0. In a file written by hand it is an ordinary label.
    if (exported or tracked) and labels.pop(_INSTANCE_LABEL, None):
        warnings.append(f"the label {_INSTANCE_LABEL} is left out: Argo CD may prune an application that has it")
    for field in ("labels", "annotations"):
        if not metadata.get(field):
            metadata.pop(field, None)


def _remove_ours(parent: dict[str, Any]) -> None:
    """Remove the marks of an earlier run, and the mappings that were there only to hold them."""
    for key, child in list(parent.items()):
        if not child or not isinstance(child, dict | list):
            continue
        if key in _MAY_HOLD_OURS:
            parent[key] = _without_ours(child)
        else:
            for item in child if isinstance(child, list) else [child]:
                if isinstance(item, dict):
                    _remove_ours(item)
        # Kubeflow's CRD requires `driver` and `executor`, even when they are empty.
        if not parent[key] and key not in ("spec", "driver", "executor"):
            del parent[key]


def _without_ours(marks: dict[str, Any] | list[Any]) -> dict[str, Any] | list[Any]:
    if isinstance(marks, dict):
        return {key: value for key, value in marks.items() if not _OURS.match(key)}
    return [mark for mark in marks if not (isinstance(mark, str) and _OURS.match(mark))]
