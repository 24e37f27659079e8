"""Given what a real Spark operator was given, its stand-in goes through the same states and deletes the same drivers.

The test plays the kubelet, the user and the task as recorded, and waits wherever the real operator acted.
"""

from importlib import import_module
from itertools import groupby

import pytest

from airflow_spark_lifecycle.kube import patches
from airflow_spark_lifecycle.kube.resources import JOBS, PODS, Ref, annotations_of, dig, is_deleting, labels_of
from airflow_spark_lifecycle.sandbox.merge import merge
from airflow_spark_lifecycle.sandbox.stand_in import FAULT_PREFIX
from tests.backends import traces
from tests.sandbox.harness import HOLD
from tests.scenarios.jobs import Job
from tests.support.stage import NODE, Stage
from tests.support.waiting import eventually
from tests.support.world import driver_state

APPLICATION = "SparkApplication"
# A recording doesn't say who deleted a driver. In these scenarios it was the user.
DELETED_BY_THE_USER = ("deleted-at-exit", "sigterm-trapped")
# Apache's operator takes a pass for each, and its stand-in one for both. To us, both say that the job runs.
SAME_STATE = {"DriverReady": "RunningHealthy"}


class Playback:
    def __init__(self, world, path):
        self.world, self.scenario, self.changes = world, path.stem, [each[1:] for each in traces.read(path)]
        self.application, self.drivers, self.before, self.recorded = None, {}, {}, []

    def play(self):
        steps = {APPLICATION: self._application_changed, "Pod": self._driver_changed, "Job": self._job_changed}
        unanswered = self._unanswered()
        for number, (kind, uid, new) in enumerate(self.changes):
            if number in unanswered[:1]:
                self.world.annotate(self.application, {FAULT_PREFIX + "paused": "true"})
            if kind in steps:
                steps[kind](uid, self.before.get(uid), new)
            if number in unanswered[-1:] and new:
                self.world.annotate(self.application, {FAULT_PREFIX + "paused": None})
            self.before[uid] = new

    def states(self, versions):
        """Each with the number of its attempt."""
        found = [
            (
                SAME_STATE.get(state, state),
                dig(each, "status", "executionAttempts"),
                dig(each, "status", "currentAttemptSummary", "attemptInfo", "id"),
            )
            for each in list(versions)
            if (state := self.world.jobs.state(each))
        ]
        return [state for state, _ in groupby(found)]

    def _unanswered(self):
        """The changes from the driver's exit to the application's deletion, if the real operator lagged behind them."""
        deleted = next(n for n, (kind, _, new) in enumerate(self.changes) if kind == APPLICATION and _is_going(new))
        exited = next((n for n, (_, _, new) in enumerate(self.changes[:deleted]) if _has_exited(new)), deleted)
        until_exit, in_all = (
            self.states(new for kind, _, new in self.changes[:end] if kind == APPLICATION) for end in (exited, deleted)
        )
        return range(exited, deleted + 1) if exited < deleted and until_exit == in_all else range(0)

    def _create(self, recorded):
        pods = [new for kind, _, new in self.changes if kind == "Pod" and new]
        job = Job(
            sidecar=":" if pods and len(pods[0]["spec"]["containers"]) > 1 else None,
            restarts=int(self.scenario in ("restart", "second-driver")),
            faults={"fail-submissions": int(self.scenario == "refused")},
            pod={"nodeName": NODE},
        )
        manifest = self.world.jobs.manifest(self.world, job)
        conf = manifest["spec"].setdefault("sparkConf", {})
        conf |= recorded["spec"].get("sparkConf", {})
        conf["spark.kubernetes.submission.waitAppCompletion"] = "false"
        manifest["metadata"]["finalizers"] = [HOLD] if recorded["metadata"].get("finalizers") else []
        self.application = self.world.create(self.world.resource, manifest)

    def _application_changed(self, uid, old, new):
        world = self.world
        if old is None:
            self._create(new)
        elif new is None:
            world.delete(self.application)
            self._release(world.resource, self.application)
            eventually(lambda: not world.applications.present)
        else:
            self.recorded.append(new)
            expected = self.states(self.recorded)
            seen = eventually(lambda: self.states(world.applications.versions), lambda s: len(s) >= len(expected))
            assert seen[: len(expected)] == expected
            if annotations_of(new) != annotations_of(old):
                world.annotate(self.application, annotations_of(new))
            if is_deleting(new) and not is_deleting(old):
                world.delete(self.application)

    def _driver_changed(self, uid, old, new):
        world, number = self.world, len(self.drivers) + 1
        if old is None:
            if self.scenario == "second-driver" and self.drivers:
                self._submit_again()
            pod = self.drivers[uid] = world.driver(number)
            world.merge(pod, {"metadata": {"finalizers": [HOLD]}})
            return
        pod = self.drivers[uid]
        is_second = self.scenario == "second-driver" and uid != next(iter(self.drivers))
        if new is None:
            if is_second:
                world.application(lambda each: world.jobs.state(each) == old["status"]["phase"])
            world.delete(pod, grace_seconds=0)
            self._release(PODS, pod)
            return
        if is_deleting(new) and not is_deleting(old):
            if is_second or self.scenario in DELETED_BY_THE_USER or not world.applications.present:
                world.delete(pod)
            eventually(lambda: world.reread(pod), is_deleting)
        if new["status"] != old["status"]:
            world.run(merge(world.client, Ref.to(PODS, pod), {"status": _in_full(new["status"])}, "status"))
        if new["metadata"].get("annotations") != old["metadata"].get("annotations"):
            world.annotate(pod, {"exit": "soon"})

    def _job_changed(self, uid, old, new):
        def conditions(job):
            return {each["type"] for each in dig(job, "status", "conditions") or ()}

        if expected := conditions(new):
            world = self.world
            eventually(
                lambda: world.run(world.client.get(JOBS, world.namespace, world.name)),
                lambda job: conditions(job) >= expected,
            )

    def _submit_again(self):
        (first,) = self.drivers.values()
        metadata = {"name": f"{self.world.name}-second-driver", "labels": labels_of(first)}
        self.world.create(PODS, {"metadata": metadata, "spec": first["spec"]})

    def _release(self, resource, obj):
        self.world.run(patches.remove_finalizer(self.world.client, Ref.to(resource, obj), HOLD, [HOLD]))


def _is_going(obj):
    return obj is None or is_deleting(obj)


def _has_exited(obj):
    return "terminated" in driver_state(obj or {})


def _in_full(status):
    """With the fields that the API server requires, and a recording leaves out."""
    containers = [
        {"image": "spark", "imageID": "", "restartCount": 0, "ready": "running" in each["state"], **each}
        for each in status.get("containerStatuses", ())
    ]
    return {"phase": status["phase"], "containerStatuses": containers}


@pytest.mark.parametrize(
    "path", sorted(traces.FOLDER.glob("*/*.jsonl")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_the_stand_in_goes_through_the_recorded_states(world_of, path):
    world = world_of(import_module(f"tests.scenarios.jobs.{path.parent.name}"))
    world.run(Stage(world.client, world.namespace).add_node())
    playback = Playback(world, path)

    playback.play()

    assert playback.states(world.applications.versions) == playback.states(playback.recorded)
    assert len(world.drivers()) == len(playback.drivers)
