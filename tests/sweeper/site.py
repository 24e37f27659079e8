"""A namespace with applications that tasks have submitted and then abandoned, and a sweeper under its shipped role."""

import asyncio
import contextlib
import json
import os
from importlib import import_module
from pathlib import Path

import yaml

from airflow_spark_lifecycle.cli.accounts import missing_for
from airflow_spark_lifecycle.cli.roles import Account
from airflow_spark_lifecycle.kube.api_errors import Conflict
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.permissions import Permission
from airflow_spark_lifecycle.kube.resources import (
    NAMESPACES,
    PODS,
    Ref,
    Request,
    Resource,
    annotations_of,
    finalizers_of,
    is_deleting,
    labels_of,
)
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.sandbox.stand_in import client_for
from airflow_spark_lifecycle.sweeper.plan import SweepPolicy
from airflow_spark_lifecycle.sweeper.run import sweep
from airflow_spark_lifecycle.sweeper.watch import keep_sweeping
from tests.scenarios.jobs import FAULT_PREFIX, Job
from tests.support import tasks, tiers
from tests.support.tasks import Log
from tests.support.waiting import eventually
from tests.support.world import World

DEPLOY = Path(__file__).parents[2] / "deploy"
BACKENDS = ("kubeflow", "apache", "stackable", "native")
DAY = 24 * 3600


def shipped(file_name):
    return {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all((DEPLOY / file_name).read_text())
    }


def resource_of(document):
    plural = document["kind"].lower().removesuffix("y") + ("ies" if document["kind"].endswith("y") else "s")
    return Resource(document["apiVersion"], plural, document["kind"])


def record_of(application):
    return json.loads(annotations_of(application).get(metadata_keys.RECORD_ANNOTATION, "{}"))


def recorded(application):
    return [(each["state"], each["cause"]) for each in record_of(application).get("attempts", ())]


def actions(report):
    assert not report.failures
    return [entry.action for entry in report.entries]


class Site(World):
    def __init__(self, sandbox, backend):
        super().__init__(tiers.of_sandbox(sandbox), import_module(f"tests.scenarios.jobs.{backend}"))
        self.sandbox = sandbox
        # A sandbox has no image to run the Deployment from.
        self.apply(each for (kind, _), each in shipped("sweeper.yaml").items() if kind != "Deployment")
        self.sweeper_kubeconfig = sandbox.folder / f"kubeconfig-sweeper-{self.name}"
        self.sweeper_kubeconfig.write_text(self._kubeconfig_of("spark-lifecycle", "spark-lifecycle-sweeper"))

    def account_without(self, group):
        """The kubeconfig of a sweeper that has no rights in one API group."""
        [role] = [each for (kind, _), each in shipped("sweeper.yaml").items() if kind == "ClusterRole"]
        rules = [{**rule, "apiGroups": [each for each in rule["apiGroups"] if each != group]} for rule in role["rules"]]
        common = {"apiVersion": role["apiVersion"], "metadata": {"name": "limited"}}
        account = {"kind": "ServiceAccount", "name": "limited", "namespace": self.namespace}
        binding = {"roleRef": {"kind": "Role", "name": "limited"}, "subjects": [account]}
        documents = [
            {**common, "apiVersion": "v1", "kind": "ServiceAccount"},
            {**common, "kind": "Role", "rules": [rule for rule in rules if rule["apiGroups"]]},
            {**common, "kind": "RoleBinding", **binding},
        ]
        self.apply(documents, self.namespace)
        listing = Permission.on(PODS, "list")
        eventually(
            lambda: not self.run(missing_for(self.client, Account(self.namespace, "limited"), self.namespace, listing))
        )
        path = self.sandbox.folder / f"kubeconfig-limited-{self.name}"
        path.write_text(self._kubeconfig_of(self.namespace, "limited"))
        return path

    def _kubeconfig_of(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        document = json.loads(self.sandbox.kubeconfig.read_text())
        document["users"][0]["user"] = {"token": self.sandbox.admin.create(path, {"spec": {}})["status"]["token"]}
        return json.dumps(document)

    def apply(self, documents, namespace=None):
        for each in documents:
            with contextlib.suppress(Conflict):
                self.run(self.client.create(resource_of(each), each["metadata"].get("namespace", namespace), each))

    def submit(self, job=None, *, task_id="job", try_number=1, deployment_id="", run_id=None, **arguments):
        """What a task does until it would wait. Nothing ever takes over."""
        operator = self.jobs.operator(
            self,
            job or Job(),
            task_id=task_id,
            kubernetes_conn_id=self.connections["worker"],
            deferrable=True,
            retries=1,
            **arguments,
        )
        ti = tasks.TaskInstance(run_id or self.name, task_id, -1, try_number, 1)
        os.environ["AIRFLOW__SPARK_LIFECYCLE__DEPLOYMENT_ID"] = deployment_id
        operator._wait = operator._finish = lambda *_: None
        try:
            operator.execute({"ti": ti, "task_state_store": None})
        finally:
            del os.environ["AIRFLOW__SPARK_LIFECYCLE__DEPLOYMENT_ID"]

    def running(self, job=None, **arguments):
        """Submits, and gives the driver."""
        number = len(self.drivers()) + 1
        self.submit(job, **arguments)
        return self.running_driver(number)

    def finished(self, code=0, job=None, **arguments):
        driver = self.running(job, **arguments)
        self.exit(driver, code)
        eventually(lambda: self.reread(driver)["status"]["phase"], lambda phase: phase in ("Succeeded", "Failed"))
        return driver

    def stopped_before_the_operator_wrote_a_status(self):
        """The application is deleted, and its driver has trapped SIGTERM."""
        driver = self.running(Job(on_sigterm=0))
        application = self.application(lambda application: self.jobs.state(application) == "RUNNING")
        self.annotate(application, {f"{FAULT_PREFIX}paused": "true"})
        path = self.resource.path(self.namespace, application["metadata"]["name"], "status")
        self.run(
            self.client.request(Request("PUT", path, body={**self.reread(application), "status": {"driverInfo": {}}}))
        )
        self.delete(application)
        self.delete(driver)
        self.ended_driver()
        return driver

    def pod_with_only_our_labels(self, labels):
        """Like the pod in which an operator runs spark-submit."""
        ours = {key: labels[key] for key in (metadata_keys.DEPLOYMENT_LABEL, metadata_keys.SUBMISSION_LABEL)}
        spec = Job(pod={"restartPolicy": "Never"}).pod_template(self, "submit")["spec"]
        return self.create(PODS, {"metadata": {"name": f"{self.name}-submit", "labels": ours}, "spec": spec})

    def someone_elses_held_driver(self):
        """As a sensor with `hold_driver=True` leaves it."""
        self.create(self.resource, self.jobs.manifest(self, Job()))
        driver = self.running_driver()
        self.merge(driver, {"metadata": {"finalizers": [metadata_keys.DRIVER_FINALIZER]}})
        return driver

    def application_of(self, driver):
        submission = labels_of(driver).get(metadata_keys.SUBMISSION_LABEL)
        return eventually(
            lambda: [
                each
                for each in self.applications.latest()
                if labels_of(each).get(metadata_keys.SUBMISSION_LABEL) == submission
            ]
        )[0]

    def sweep(self, task_states=None, kubeconfig=None, **policy):
        async def once():
            client = client_for(str(kubeconfig or self.sweeper_kubeconfig))
            try:
                return await sweep(Cluster(client), SweepPolicy(self.namespace, **policy), task_states)
            finally:
                await client.close()

        return self.run(once())

    def is_untouched(self, pod):
        found = self.reread(pod)
        return found is not None and not is_deleting(found) and metadata_keys.DRIVER_FINALIZER in finalizers_of(found)

    def until_gone(self, obj):
        eventually(lambda: self.reread(obj), lambda found: found is None)

    def delete_namespace(self):
        self.run(self.client.delete(Ref.to(NAMESPACES, self.run(self.client.get(NAMESPACES, None, self.namespace)))))


@contextlib.contextmanager
def watching(site, kubeconfig=None, log=None):
    log, entries, client = Log() if log is None else log, [], client_for(str(kubeconfig or site.sweeper_kubeconfig))

    async def start():
        return asyncio.create_task(
            keep_sweeping(Cluster(client), SweepPolicy(site.namespace), TaskLog(log), entries.append)
        )

    async def stop():
        assert task.cancel(), task.exception()
        await asyncio.wait([task])
        await client.close()

    task = site.run(start())
    try:
        eventually(lambda: "Watching" in log or task.done())
        yield entries
    finally:
        site.run(stop())
