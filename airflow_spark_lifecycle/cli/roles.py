"""What each part of Airflow and a driver may do, as the objects that grant it. `rbac` and `check` both go by this."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import yaml

from airflow_spark_lifecycle.backends.protocol import Backend
from airflow_spark_lifecycle.backends.registry import NATIVE
from airflow_spark_lifecycle.kube.permissions import Permission
from airflow_spark_lifecycle.kube.resources import (
    CONFIG_MAPS,
    NAMESPACES,
    NETWORK_POLICIES,
    PODS,
    SECRETS,
    SERVICES,
    Object,
    Resource,
)
from airflow_spark_lifecycle.lifecycle import rbac
from airflow_spark_lifecycle.lifecycle.rbac import to_release
from airflow_spark_lifecycle.model.wait_spec import WaitRole

DRIVER_ACCOUNT = "spark"
_RBAC = "rbac.authorization.k8s.io"
_CLAIMS = Resource("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
_VERBS = ("get", "list", "watch", "create", "patch", "delete", "deletecollection")

TO_RUN_EXECUTORS = Permission.on(PODS, "get", "list", "watch", "create", "delete") | Permission.on(
    CONFIG_MAPS, "create"
)
_DRIVER = TO_RUN_EXECUTORS.union(
    Permission.on(PODS, "patch"),
    Permission.on(_CLAIMS, "list", "create"),
    *(Permission.on(resource, "deletecollection") for resource in (PODS, CONFIG_MAPS, SERVICES, _CLAIMS)),
)


class Account(NamedTuple):
    namespace: str
    name: str

    @property
    def user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.name}"

    @property
    def subject(self) -> Object:
        return {"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def user_or_group(kind: str, name: str) -> Object:
    return {"apiGroup": _RBAC, "kind": kind, "name": name}


def chart_accounts(namespace: str = "airflow", release: str = "airflow") -> dict[str, tuple[Account, ...]]:
    """The accounts of Airflow's Helm chart that play each part. Under LocalExecutor the scheduler runs the tasks."""
    prefix = release if "airflow" in release else f"{release}-airflow"
    worker, scheduler, triggerer = (Account(namespace, f"{prefix}-{c}") for c in ("worker", "scheduler", "triggerer"))
    return {"worker": (worker, scheduler), "triggerer": (triggerer,), "sweeper": (scheduler, triggerer)}


def permissions_for(component: str, backends: Iterable[Backend]) -> frozenset[Permission]:
    """What it needs in the namespace where Spark runs."""
    if component == "driver":
        return _DRIVER
    if component == "worker":
        dependents = {NATIVE.resource: (SECRETS, SERVICES)}
        needs = (rbac.to_submit(backend, dependents.get(backend.resource, ()), logs=True) for backend in backends)
    else:
        role = WaitRole.SWEEPER if component == "sweeper" else WaitRole.MANAGER
        needs = (rbac.to_wait(backend, role, logs=component != "sweeper") for backend in backends)
    return frozenset().union(*needs)


def across_the_cluster(backends: Iterable[Backend]) -> frozenset[Permission]:
    """What the sweeper needs once a namespace is being deleted, which takes the Roles in it."""
    return Permission.on(NAMESPACES, "get", "list", "watch").union(*map(to_release, backends))


def granted_to(component: str, backends: Iterable[Backend]) -> frozenset[Permission]:
    # Only native jobs of Spark 4.2 or later need this, so `check` doesn't ask for it.
    policies = Permission.on(NETWORK_POLICIES, "create") if component == "worker" else frozenset()
    return permissions_for(component, backends) | policies


def for_airflow(
    namespace: str, subjects: Mapping[str, Sequence[Object]], backends: Sequence[Backend], *, cluster_role: bool
) -> list[Object]:
    """The roles and bindings for the `subjects` of each part. Whoever sweeps has a Role that covers that too."""
    # Names of their own keep one Airflow's objects from replacing another's.
    everyone = sorted({json.dumps(subject, sort_keys=True) for some in subjects.values() for subject in some})
    suffix = hashlib.sha256("".join(everyone).encode()).hexdigest()[:10]
    documents = []
    for part in ("worker", "triggerer"):
        documents += granting(f"spark-lifecycle-{part}-{suffix}", namespace, granted_to(part, backends), subjects[part])
    if cluster_role:
        name = f"spark-lifecycle-sweeper-{namespace}-{suffix}"
        documents += granting(name, None, across_the_cluster(backends), subjects["sweeper"])
    return documents


def for_drivers(namespace: str) -> list[Object]:
    metadata = {"name": DRIVER_ACCOUNT, "namespace": namespace}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        *granting("spark-lifecycle-driver", namespace, _DRIVER, [Account(namespace, DRIVER_ACCOUNT).subject]),
    ]


def granting(
    name: str, namespace: str | None, permissions: Iterable[Permission], subjects: Sequence[Object]
) -> list[Object]:
    """A Role, or with no namespace a ClusterRole, and its binding if there are subjects."""
    kind = "Role" if namespace else "ClusterRole"

    def document(kind: str, **fields: object) -> Object:
        metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
        return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata, **fields}

    role = document(kind, rules=rules_granting(permissions))
    reference = {"apiGroup": _RBAC, "kind": kind, "name": name}
    return [role, document(f"{kind}Binding", roleRef=reference, subjects=list(subjects))] if subjects else [role]


def rules_granting(permissions: Iterable[Permission]) -> list[Object]:
    """One rule for each resource, with all the API groups in which it has the same verbs."""
    verbs: dict[tuple[str, str], list[str]] = {}
    for each in sorted(permissions, key=lambda each: (each.resource, each.group, _VERBS.index(each.verb))):
        verbs.setdefault((each.resource, each.group), []).append(each.verb)
    groups: dict[tuple[str, ...], list[str]] = {}
    for (resource, group), some in verbs.items():
        groups.setdefault((resource, *some), []).append(group)
    return [{"apiGroups": each, "resources": [resource], "verbs": some} for (resource, *some), each in groups.items()]


class _Dumper(yaml.SafeDumper):
    """Quotes each name that isn't plainly text: kubectl reads `y` as true and `1e3` as a number, unlike PyYAML."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_plain = re.fullmatch(r"([A-Za-z][-\w./]+)?", text, re.ASCII)
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if is_plain else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(documents: Iterable[Object]) -> str:
    return yaml.dump_all(
        documents, Dumper=_Dumper, explicit_start=True, sort_keys=False, default_flow_style=None, width=200
    )
