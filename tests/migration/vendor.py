"""A vendor's builds of the Spark operators: the stand-ins and their CRDs, with the API groups renamed throughout."""

import contextlib
import subprocess
import sys
import uuid
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import yaml

from airflow_spark_lifecycle import SparkApplicationOperator
from airflow_spark_lifecycle.sandbox import controllers
from airflow_spark_lifecycle.sandbox.control_plane import CRDS
from airflow_spark_lifecycle.sandbox.programs import READY_LINE
from tests.support import tiers
from tests.support.sandbox import OWN_CRDS
from tests.support.waiting import eventually


@dataclass(frozen=True)
class Vendor:
    domain: str

    def renamed(self, text):
        text = text.replace("sparkoperator.k8s.io", f"sparkoperator.{self.domain}")
        text = text.replace("spark.apache.org", f"spark.a.{self.domain}")
        return text.replace("spark.stackable.tech", f"spark.s.{self.domain}")

    def jobs(self, original):
        """As a module of `tests.scenarios.jobs`."""
        api_version = self.renamed(original.API_VERSION)

        def manifest(world, job):
            return {**original.manifest(world, job), "apiVersion": api_version}

        def operator(world, job, **arguments):
            return SparkApplicationOperator(template_spec=manifest(world, job), **arguments)

        return SimpleNamespace(API_VERSION=api_version, manifest=manifest, operator=operator)


@dataclass(frozen=True)
class VendorTier(tiers.Tier):
    """Its accounts have the shipped Roles, for the vendor's groups instead."""

    vendor: Vendor | None = None

    def add_account(self, namespace, name, rules):
        return super().add_account(namespace, name, yaml.safe_load(self.vendor.renamed(yaml.safe_dump(rules))))


@contextlib.contextmanager
def running(sandbox, folder, *, renames_labels=True):
    """Each has a domain of its own, so that two never reconcile the same application."""
    vendor = Vendor(f"v{uuid.uuid4().hex[:6]}.example")
    for path in OWN_CRDS.glob("*.yaml"):
        spec = sandbox.admin.create(CRDS, yaml.safe_load(vendor.renamed(path.read_text())))["spec"]
        collection = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/sparkapplications"
        eventually(partial(sandbox.admin.answers, collection))
    (package := folder / "vendors_build").mkdir()
    for path in Path(controllers.__file__).parent.glob("*.py"):
        source = vendor.renamed(path.read_text()).replace(controllers.__name__, package.name)
        if not renames_labels:
            for label in ("app-name", "submission-id"):
                source = source.replace(f"sparkoperator.{vendor.domain}/{label}", f"sparkoperator.k8s.io/{label}")
        (package / path.name).write_text(source)
    command, log = [sys.executable, "-m", package.name, f"--kubeconfig={sandbox.kubeconfig}"], folder / "log"
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:
        try:
            eventually(log.read_text, lambda text: READY_LINE in text)
            yield VendorTier(**vars(tiers.of_sandbox(sandbox)), vendor=vendor)
        finally:
            process.kill()
