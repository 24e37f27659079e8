"""The clusters that scenarios run on."""

import contextlib
import os
import subprocess
import sys
import uuid
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import yaml

from airflow_spark_lifecycle.backends.registry import NATIVE, OPERATORS
from airflow_spark_lifecycle.cli import roles
from airflow_spark_lifecycle.sandbox import cluster
from airflow_spark_lifecycle.sandbox.admin import Admin
from airflow_spark_lifecycle.sandbox.control_plane import CRDS
from tests.support.sandbox import create_all, new_namespace, sandbox
from tests.support.waiting import eventually
from tests.system.node import cluster as node_cluster

ROLES = Path(__file__).parents[2] / "deploy" / "rbac.yaml"
ACCOUNTS = ("worker", "triggerer")
BACKENDS = (*OPERATORS, NATIVE)
_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_PATCH_PODS = {"verb": "patch", "resource": "pods"}


def rules_of(component):
    return roles.rules_granting(roles.granted_to(component, BACKENDS))


@dataclass(frozen=True)
class AirflowAccounts:
    sandbox: cluster.Sandbox
    namespace: str
    kubeconfigs: dict[str, Path]
    """Of the worker, the scheduler and the triggerer."""

    def allow(self, namespace, *, cluster_role=True):
        """Applies what `spark-lifecycle rbac` prints for these accounts. The namespace has the drivers' already."""
        subjects = {
            part: [each.subject for each in some] for part, some in roles.chart_accounts(self.namespace).items()
        }
        create_all(self.sandbox, roles.for_airflow(namespace, subjects, BACKENDS, cluster_role=cluster_role))
        user = roles.Account(self.namespace, "airflow-triggerer").user
        for place in (namespace, "") if cluster_role else (namespace,):
            review = {"spec": {"user": user, "resourceAttributes": {"namespace": place, **_PATCH_PODS}}}
            eventually(partial(self.sandbox.admin.create, _REVIEWS, review), lambda found: found["status"]["allowed"])


@dataclass(frozen=True)
class Tier:
    name: str
    kubeconfig: Path
    shell_image: str
    spark_image: str
    namespace: str | None = None
    """On someone's own cluster. Elsewhere each scenario gets a new one."""
    service_account: str | None = None
    node: node_cluster.Node | None = None

    @property
    def has_stand_in_operators(self):
        return self.name != "cluster"

    def open_namespace(self):
        """A namespace, and a kubeconfig for the worker and the triggerer that has only the shipped Role."""
        if self.namespace is not None:
            return self.namespace, dict.fromkeys(ACCOUNTS, self.kubeconfig)
        ours = cluster.Sandbox(self.kubeconfig.parent)
        namespace = new_namespace(ours)
        return namespace, {account: self.add_account(namespace, account, rules_of(account)) for account in ACCOUNTS}

    def add_airflow(self):
        """The Helm chart's accounts, with no rights yet. Their namespace is their own, so they outlast a job's."""
        ours, namespace = cluster.Sandbox(self.kubeconfig.parent), f"airflow-{uuid.uuid4().hex[:8]}"
        ours.admin.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
        kubeconfigs = {}
        for part in ("worker", "scheduler", "triggerer"):
            name = f"airflow-{part}"
            ours.admin.create(f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": name}})
            kubeconfigs[part] = ours.kubeconfig_for(namespace, name)
        return AirflowAccounts(ours, namespace, kubeconfigs)

    def add_account(self, namespace, name, rules):
        admin, metadata = Admin(self.kubeconfig), {"name": name}
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}"
        admin.create(f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": metadata})
        admin.create(f"{rbac}/roles", {"metadata": metadata, "rules": rules})
        binding = {
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }
        admin.create(f"{rbac}/rolebindings", binding)
        return cluster.Sandbox(self.kubeconfig.parent).kubeconfig_for(namespace, name)


def unavailable_reason(name):
    return node_cluster.unavailable_reason() if name == "node" else None


@contextlib.contextmanager
def start(name):
    """Gives a string from which another process can find the cluster."""
    if name == "sandbox":
        with sandbox() as running:
            yield str(running.folder)
    elif name == "node":
        with node_cluster.running_node() as node, _stand_in_operators(node):
            yield node.name
    else:
        yield os.environ["KUBECONFIG"]


def sandbox_at(folder):
    return cluster.Sandbox(Path(folder))


def of_sandbox(running):
    return Tier("sandbox", running.kubeconfig, "spark:4.0.1", "spark:4.0.1")


def describe(name, started, options):
    if name == "sandbox":
        return of_sandbox(sandbox_at(started))
    if name == "node":
        node = node_cluster.Node(started)
        return Tier(name, node.kubeconfig, node.shell_image, node.spark_image, node=node)
    return Tier(
        name, Path(started), options.shell_image, options.spark_image, options.namespace, options.service_account
    )


@contextlib.contextmanager
def _stand_in_operators(node):
    admin = Admin(node.kubeconfig)
    for path in cluster.OWN_CRDS:
        spec = admin.create(CRDS, yaml.safe_load(path.read_text()))["spec"]
        eventually(
            partial(admin.answers, f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}")
        )
    command = [sys.executable, "-m", "airflow_spark_lifecycle.sandbox.controllers", f"--kubeconfig={node.kubeconfig}"]
    with (node.logs / "controllers.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield
        finally:
            process.kill()
