"""Executors whose every move is scripted: the caller plays Spark and the kubelet on a real API server."""

from airflow_spark_lifecycle.kube.resources import PODS, Ref, labels_of
from airflow_spark_lifecycle.model.metadata_keys import EXECUTOR_CONTAINER
from airflow_spark_lifecycle.sandbox.merge import merge
from airflow_spark_lifecycle.sandbox.stand_in import timestamp
from tests.support.stage import NODE

IMAGE = "spark:4.0.0"
# Spark gives an executor about 30 variables, which make up most of its pod's size.
_ENV = [
    {"name": f"SPARK_JAVA_OPT_{number}", "value": "--add-opens=java.base/java.util.concurrent=ALL-UNNAMED"}
    for number in range(30)
]


def executor_pod(driver, number, *, container=None, **spec):
    """With the labels and the owner that Spark would give it."""
    main = {"name": EXECUTOR_CONTAINER, "image": IMAGE, "args": ["executor"], "env": _ENV, **(container or {})}
    return {
        "metadata": {
            "name": f"{driver['metadata']['name']}-exec-{number}",
            "labels": {**labels_of(driver), "spark-role": "executor", "spark-exec-id": str(number)},
            "ownerReferences": [Ref.to(PODS, driver).as_owner()],
        },
        "spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [main], **spec},
    }


def running():
    return _status("Running", {"running": {"startedAt": timestamp()}})


def waiting(reason, message=""):
    return _status("Pending", {"waiting": {"reason": reason, "message": message}})


def exited(code, reason="Error"):
    ended = {"exitCode": code, "reason": reason, "startedAt": timestamp(), "finishedAt": timestamp()}
    return _status("Failed" if code else "Succeeded", {"terminated": ended})


def _status(phase, state):
    container = {"name": EXECUTOR_CONTAINER, "image": IMAGE, "imageID": "", "ready": False, "restartCount": 0}
    return {"phase": phase, "containerStatuses": [{**container, "state": state}]}


class ScriptedExecutors:
    """Of one driver. They are bound to the node that `Stage.add_node` adds."""

    def __init__(self, client, driver):
        self._client, self._driver = client, driver

    async def add(self, number, status, container=None):
        body = executor_pod(self._driver, number, container=container, nodeName=NODE)
        pod = Ref.to(PODS, await self._client.create(PODS, self._driver["metadata"]["namespace"], body))
        await self.change(pod, status)
        return pod

    async def change(self, pod, status):
        await merge(self._client, pod, {"status": status}, "status")

    async def lose(self, pod, status):
        await self.change(pod, status)
        await self._client.delete(pod, grace_seconds=0)
