"""Sandboxes for tests, with the operators' real CRDs where a copy lies beside the checkout."""

import contextlib
import tempfile
import uuid
from pathlib import Path

import yaml

from airflow_spark_lifecycle.cli import roles
from airflow_spark_lifecycle.kube.resources import Resource
from airflow_spark_lifecycle.sandbox import cluster
from tests.support.waiting import eventually

REAL_CRDS = Path(__file__).parents[3] / "shared" / "crds"
OWN_CRDS = Path(cluster.__file__).parent / "crds"
OWN_KUBEFLOW_CRD = OWN_CRDS / "kubeflow.yaml"
VERSIONS = {"kubeflow": "2.5.2", "apache": "1.0.0", "stackable": "26.3.0"}

# What a driver may say under a CRD that is older than `template`.
OLD_DRIVER_FIELDS = [
    *("annotations", "coreLimit", "coreRequest", "cores", "env", "envFrom", "envSecretKeyRefs", "envVars", "image"),
    *("initContainers", "javaOptions", "labels", "memory", "memoryOverhead", "nodeSelector", "podName"),
    *("securityContext", "serviceAccount", "sidecars", "terminationGracePeriodSeconds", "volumeMounts"),
]


def crd_of(operator):
    real = REAL_CRDS / f"{operator}-{VERSIONS[operator]}.yaml"
    return real if real.exists() else OWN_CRDS / f"{operator}.yaml"


def kubeflow_crd():
    return crd_of("kubeflow")


def crds():
    return [crd_of(operator) for operator in VERSIONS]


def sandbox(**options):
    """A context manager that gives a running `Sandbox`. The options are those of `cluster.running`."""
    return cluster.running(**{"crds": crds(), **options})


def control_plane(**options):
    """A sandbox with no stand-ins: nothing runs a pod or looks at an application."""
    return sandbox(node=False, controllers=(), **options)


@contextlib.contextmanager
def pruning_sandbox(**options):
    """A sandbox whose Kubeflow CRD drops `spec.driver.template`, as those before 2.1 do."""
    with tempfile.TemporaryDirectory() as folder:
        real = REAL_CRDS / "kubeflow-2.0.2.yaml"
        with sandbox(crds=[real if real.exists() else write_pruning_crd(Path(folder))], **options) as running:
            yield running


def write_pruning_crd(folder):
    crd = yaml.safe_load(OWN_KUBEFLOW_CRD.read_text())
    fields = {name: {"x-kubernetes-preserve-unknown-fields": True} for name in OLD_DRIVER_FIELDS}
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"] = {"driver": {"type": "object", "properties": fields}}
    path = folder / "pruning.yaml"
    path.write_text(yaml.safe_dump(crd))
    return path


def create_all(running, documents):
    for each in documents:
        resource = Resource(each["apiVersion"], f"{each['kind'].lower()}s", each["kind"])
        running.admin.create(resource.path(each["metadata"].get("namespace")), each)


def new_namespace(running):
    """Create a namespace that is ready for pods, with the service account `default` and the shipped one for drivers."""
    name, admin = f"test-{uuid.uuid4().hex[:8]}", running.admin
    admin.create("/api/v1/namespaces", {"metadata": {"name": name}})
    create_all(running, roles.for_drivers(name))
    eventually(lambda: admin.answers(f"/api/v1/namespaces/{name}/serviceaccounts/default"))
    return name
