"""A scenario's corner of a cluster: what happens in it, and what a user can do to it."""

import asyncio
import json
import os
import threading
import uuid

from airflow_spark_lifecycle.backends.registry import backend_for
from airflow_spark_lifecycle.kube.resources import (
    CONFIG_MAPS,
    JOBS,
    PODS,
    SECRETS,
    SERVICES,
    Ref,
    Request,
    dig,
    finalizers_of,
    labels_of,
)
from airflow_spark_lifecycle.kube.watch import Scope, list_and_watch
from airflow_spark_lifecycle.sandbox.merge import merge
from airflow_spark_lifecycle.sandbox.stand_in import client_for
from tests.support.waiting import PATIENCE_SECONDS, eventually

DRIVER_CONTAINERS = ("spark-kubernetes-driver", "spark")


def driver_state(pod):
    statuses = dig(pod, "status", "containerStatuses") or ()
    return next((each["state"] for each in statuses if each["name"] in DRIVER_CONTAINERS), {})


class History:
    """Every version of every object of one kind whose name has the scenario's prefix."""

    def __init__(self, prefix):
        self._prefix = prefix
        self.versions = []
        self.present = {}
        self.most_running = 0
        self.listed = threading.Event()

    async def relist(self, pages):
        found = [obj async for page in pages for obj in page["items"] or ()]
        self.present = {}
        for obj in found:
            self.changed(obj)
        self.listed.set()

    def changed(self, obj):
        if obj["metadata"]["name"].startswith(self._prefix):
            self.versions.append(obj)
            self.present = {**self.present, obj["metadata"]["uid"]: obj}
            self.most_running = max(self.most_running, sum("running" in driver_state(p) for p in self.present.values()))

    def removed(self, obj):
        self.changed(obj)
        self.present = {uid: each for uid, each in self.present.items() if uid != obj["metadata"]["uid"]}

    def latest(self):
        """The last version of each, oldest object first."""
        return list({obj["metadata"]["uid"]: obj for obj in list(self.versions)}.values())


class World:
    def __init__(self, tier, jobs, name=None):
        self.tier, self.jobs = tier, jobs
        self.name = name or f"s{uuid.uuid4().hex[:8]}"
        """The start of the name of everything in this scenario."""
        self.resource = backend_for(jobs.API_VERSION).resource
        self.namespace, kubeconfigs = tier.open_namespace()
        self._connections = []
        self.connections = {account: self.connection(account, path) for account, path in kubeconfigs.items()}
        self.client = client_for(str(tier.kubeconfig))
        self.tasks = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.pods, self.applications = History(self.name), History(self.name)
        self._watches = [
            asyncio.run_coroutine_threadsafe(
                list_and_watch(self.client, Scope(kind, self.namespace), history), self._loop
            )
            for kind, history in ((PODS, self.pods), (self.resource, self.applications))
        ]
        assert self.pods.listed.wait(PATIENCE_SECONDS)
        assert self.applications.listed.wait(PATIENCE_SECONDS)

    def connection(self, label, kubeconfig):
        conn_id = f"{self.name}_{label}".replace("-", "_")
        extra = {"kube_config_path": str(kubeconfig), "namespace": self.namespace}
        self._connections.append(f"AIRFLOW_CONN_{conn_id.upper()}")
        os.environ[self._connections[-1]] = json.dumps({"conn_type": "kubernetes", "extra": extra})
        return conn_id

    def close(self):
        for task in self.tasks:
            task.abandon()
        for kind, history in ((self.resource, self.applications), (PODS, self.pods)):
            for obj in history.present.values():
                self.run(self._remove(Ref.to(kind, obj)))
        for watch in self._watches:
            watch.cancel()
        self.run(self.client.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        for name in self._connections:
            del os.environ[name]

    async def _remove(self, ref):
        await self.client.delete(ref)
        await asyncio.gather(merge(self.client, ref, {"metadata": {"finalizers": None}}), return_exceptions=True)

    def run(self, request):
        return asyncio.run_coroutine_threadsafe(request, self._loop).result(PATIENCE_SECONDS)

    def drivers(self):
        """Every driver that there has been, as it was last seen."""
        return [pod for pod in self.pods.latest() if labels_of(pod).get("spark-role") == "driver"]

    def driver(self, number=1, holds=bool):
        return eventually(lambda: self.drivers()[number - 1 : number], lambda found: found and holds(found[0]))[0]

    def running_driver(self, number=1):
        """Once its script has set its traps."""
        pod = self.driver(number, lambda pod: "running" in driver_state(pod))
        eventually(lambda: self.log(pod), lambda text: "driver is ready" in text)
        return pod

    def log(self, pod):
        return self.run(self._log(pod))

    def ended_driver(self, number=1):
        return self.driver(number, lambda pod: "terminated" in driver_state(pod))

    def application(self, holds=bool):
        """The newest, as it was last seen."""
        return eventually(self.applications.latest, lambda found: found and holds(found[-1]))[-1]

    def exit(self, pod, code=0):
        self.annotate(pod, {"exit": str(code)})

    def annotate(self, obj, annotations):
        self.merge(obj, {"metadata": {"annotations": annotations}})

    def merge(self, obj, changes):
        return self.run(merge(self.client, self._ref(obj), changes))

    def delete(self, obj, **options):
        self.run(self.client.delete(self._ref(obj), **options))

    def remove(self, obj):
        """Whatever holds it."""
        self.run(self._remove(self._ref(obj)))

    def reread(self, obj):
        return self.run(self.client.reread(self._ref(obj)))

    def create(self, resource, body):
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        return self.run(self.client.create(resource, self.namespace, body))

    def evict(self, pod):
        name = pod["metadata"]["name"]
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.run(self.client.request(Request("POST", PODS.path(self.namespace, name, "eviction"), body=body)))

    def add_executor(self, driver):
        """With the labels that Spark would give it, and no owner."""
        script = "trap exit TERM; while :; do sleep 1 & wait; done"
        container = {"name": "executor", "image": self.tier.shell_image, "command": ["sh", "-c", script]}
        metadata = {"name": f"{self.name}-exec-1", "labels": {**labels_of(driver), "spark-role": "executor"}}
        spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 2, "containers": [container]}
        return self.create(PODS, {"metadata": metadata, "spec": spec})

    def leftovers(self):
        found = [
            (resource, obj)
            for resource in dict.fromkeys((self.resource, PODS, CONFIG_MAPS, SECRETS, SERVICES, JOBS))
            for obj in self.run(self.client.list(resource, self.namespace))
            if obj["metadata"]["name"].startswith(self.name)
            or (self.tier.namespace is None and obj["metadata"]["name"] != "kube-root-ca.crt")
        ]
        return [f"{resource.kind} {obj['metadata']['name']} {finalizers_of(obj)}" for resource, obj in found]

    def assert_nothing_left(self, *, drivers):
        """`drivers`: how many there must have been in all, one at a time."""
        eventually(self.leftovers, lambda left: not left)
        eventually(lambda: self.pods.present, lambda present: not present)
        assert len(self.drivers()) == drivers
        assert self.pods.most_running <= 1

    def _ref(self, obj):
        return Ref.to(PODS if "containers" in obj["spec"] else self.resource, obj)

    async def _log(self, pod):
        container = next(each["name"] for each in pod["spec"]["containers"] if each["name"] in DRIVER_CONTAINERS)
        request = Request("GET", PODS.path(self.namespace, pod["metadata"]["name"], "log"), {"container": container})
        async with self.client.transport.stream(request) as chunks:
            return b"".join([chunk async for chunk in chunks]).decode()
