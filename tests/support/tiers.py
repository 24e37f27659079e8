"""The clusters that scenarios run on."""

import contextlib
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import yaml

from airflow_spark_lifecycle.sandbox import cluster
from airflow_spark_lifecycle.sandbox.admin import Admin
from airflow_spark_lifecycle.sandbox.control_plane import CRDS
from tests.node import cluster as node_cluster
from tests.support.sandbox import new_namespace, sandbox
from tests.support.waiting import eventually

ROLES = Path(__file__).parents[2] / "deploy" / "rbac.yaml"
ACCOUNTS = ("worker", "triggerer")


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
        roles = {
            each["metadata"]["name"]: each for each in yaml.safe_load_all(ROLES.read_text()) if each and "rules" in each
        }
        return namespace, {
            account: self.add_account(namespace, account, roles[f"spark-lifecycle-{account}"]["rules"])
            for account in ACCOUNTS
        }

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
