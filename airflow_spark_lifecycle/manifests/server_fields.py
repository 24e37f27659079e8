"""Removes what the API server, Argo CD or an earlier task added, so that `kubectl get -o yaml` can be resubmitted."""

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


def remove_server_fields(body: dict[str, Any], warnings: list[str]) -> None:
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
    _remove_argo_cd_tracking(metadata, exported, warnings)


def _remove_argo_cd_tracking(metadata: dict[str, Any], exported: bool, warnings: list[str]) -> None:
    # Argo CD prunes an object that it tracks and that is not in Git, which would stop the job.
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    annotations.pop(_LAST_APPLIED, None)
    tracked = False
    for entries in (labels, annotations):
        for key in [key for key in entries if key.startswith(_ARGO_CD_PREFIX)]:
            del entries[key]
            tracked = True
    # Argo CD tracked objects by this label before 3.0. In a file written by hand it is an ordinary label.
    if (exported or tracked) and labels.pop(_INSTANCE_LABEL, None):
        warnings.append(f"the label {_INSTANCE_LABEL} is left out: Argo CD may prune an application that has it")
    for field in ("labels", "annotations"):
        if not metadata.get(field):
            metadata.pop(field, None)


def _remove_ours(parent: dict[str, Any]) -> None:
    """Remove this provider's labels, annotations and finalizers, and any mapping that this leaves empty."""
    for key, child in list(parent.items()):
        if not child or not isinstance(child, dict | list):
            continue
        if key in _MAY_HOLD_OURS:
            parent[key] = _without_ours(child)
        else:
            for item in child if isinstance(child, list) else [child]:
                if isinstance(item, dict):
                    _remove_ours(item)
        # A CRD may require `driver` and `executor`, even when they are empty.
        if not parent[key] and key not in ("spec", "driver", "executor"):
            del parent[key]


def _without_ours(entries: dict[str, Any] | list[Any]) -> dict[str, Any] | list[Any]:
    if isinstance(entries, dict):
        return {key: value for key, value in entries.items() if not _OURS.match(key)}
    return [each for each in entries if not (isinstance(each, str) and _OURS.match(each))]
