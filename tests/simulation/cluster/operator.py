"""What the model operators share: a work queue that lags, and stalls."""

from collections import Counter

from airflow_spark_lifecycle.model import metadata_keys
from tests.simulation.cluster.store import finished, name_of


class Operator:
    """By itself, a cluster with no Spark operator."""

    group = None
    application_kind = "Pod"

    def __init__(self, world):
        self.world, self.store, self.loop, self.random = world, world.store, world.loop, world.random
        self.scenario = world.scenario
        self.stalled_until = 0
        self.failed_submissions = Counter()
        """By the product's submission label."""
        self.busy = set()
        self._queued = set()
        world.store.listeners.append(self.notice)

    def admit(self, body, *, strict):
        """The CRD's schema."""

    def notice(self, change, obj, old, actor):
        if obj["kind"] == "SparkApplication" and change != "DELETED":
            self.enqueue(name_of(obj))

    def reconcile(self, application):
        raise NotImplementedError

    def is_final(self, application):
        return finished(application)

    def owes_driver(self, application):
        """Whether it will start one, unless the present one succeeds."""
        return False

    def stall(self, seconds):
        self.stalled_until = max(self.stalled_until, self.loop.now + seconds)

    def lag(self):
        return self.random.uniform(0.01, self.scenario.controller_lag)

    def enqueue(self, name):
        if name not in self._queued:
            self._queued.add(name)
            self.loop.outside(self.lag(), self._work, name)

    def _work(self, name):
        if name in self.busy or self.loop.now < self.stalled_until:
            self.loop.outside(max(1, self.stalled_until - self.loop.now), self._work, name)
            return
        self._queued.remove(name)
        if application := self.store.get("SparkApplication", name):
            self.reconcile(application)


def driver_pod(name, labels, template, container=metadata_keys.DRIVER_CONTAINER, **metadata):
    """What spark-submit makes of a pod template."""
    given = (template or {}).get("metadata", {})
    labels = {**given.get("labels", {}), **labels, **metadata_keys.DRIVER_LABELS}
    metadata = {"name": name, "labels": labels, "finalizers": given.get("finalizers", []), **metadata}
    spec = {**(template or {}).get("spec", {}), "containers": [{"name": container}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def exit_code(pod):
    """Of the driver container."""
    own = pod["spec"]["containers"][0]["name"]
    states = (each["state"] for each in pod["status"].get("containerStatuses", ()) if each["name"] == own)
    return next(states, {}).get("terminated", {}).get("exitCode")


def conf_labels(spec):
    prefix = "spark.kubernetes.driver.label."
    return {
        key.removeprefix(prefix): value for key, value in spec.get("sparkConf", {}).items() if key.startswith(prefix)
    }
