"""Applications whose every move is scripted: the caller plays the operator and the kubelet on a real API server."""

import asyncio
import contextlib
import uuid
from dataclasses import dataclass

from airflow_spark_lifecycle.backends.kubeflow import Kubeflow
from airflow_spark_lifecycle.backends.manifest import ManifestBlueprint
from airflow_spark_lifecycle.kube import clock
from airflow_spark_lifecycle.kube.errors import Conflict
from airflow_spark_lifecycle.kube.resources import PODS, Ref, Resource, annotations_of, finalizers_of
from airflow_spark_lifecycle.lifecycle.job import Job
from airflow_spark_lifecycle.model import marks
from airflow_spark_lifecycle.model.assignment import Target
from airflow_spark_lifecycle.model.identity import Owner, TaskIdentity
from airflow_spark_lifecycle.model.record import Record
from airflow_spark_lifecycle.model.stored import decode
from airflow_spark_lifecycle.model.terms import Origin, Terms
from airflow_spark_lifecycle.sandbox.stand_in import FAULT_PREFIX, timestamp

APPLICATIONS = Kubeflow.resource
NODE = "scripted"
_NODES = Resource("v1", "nodes", "Node")
_IMAGE = "spark:4.0.0"


def manifest(**driver):
    return {
        "apiVersion": APPLICATIONS.api_version,
        "kind": APPLICATIONS.kind,
        "metadata": {},
        "spec": {
            "type": "Python",
            "mode": "cluster",
            "image": _IMAGE,
            "sparkVersion": "4.0.0",
            "mainApplicationFile": "local:///opt/spark/examples/src/main/python/pi.py",
            "driver": {"cores": 1, "memory": "512m", "serviceAccount": "spark", **driver},
            "executor": {"cores": 1, "instances": 2, "memory": "512m"},
        },
    }


def job_for(blueprint, namespace, name):
    origin = Origin(TaskIdentity("default", "staged", namespace, name, -1, 0), Terms(600, 3600, hold=True))
    return Job(blueprint, namespace, name, origin, Owner(1, clock.now()), logs=False)


@dataclass(frozen=True)
class Staged:
    application: Ref
    driver: Ref
    assignment: dict

    @property
    def name(self):
        return self.application.name

    def trigger_arguments(self):
        """As the operator would pass them."""
        return {"application_name": self.name, "namespace": self.application.namespace, "assignment": self.assignment}


class Stage:
    """One namespace. The sandbox's controller leaves these applications alone, and its node their drivers."""

    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    async def add_node(self):
        """Without it, the controller manager would collect the drivers."""
        if await self.client.get(_NODES, None, NODE) is None:
            with contextlib.suppress(Conflict):
                await self.client.create(_NODES, None, {"metadata": {"name": NODE}})

    async def start(self, name, script=None):
        """A running application with a held driver. With a `script`, the sandbox's node runs that as the driver."""
        job = job_for(ManifestBlueprint(Kubeflow(), manifest()), self.namespace, name)
        stamp = job.stamp(name, uuid.uuid4().hex)
        body = job.blueprint.build(stamp).body
        body["metadata"]["annotations"][FAULT_PREFIX + "paused"] = "true"
        application = Ref.to(APPLICATIONS, await self.client.create(APPLICATIONS, self.namespace, body))
        pod = _driver_pod(application, stamp, script)
        driver = Ref.to(PODS, await self.client.create(PODS, self.namespace, pod))
        if script is None:
            await self.client.merge(driver, _pod_status("Running", {"running": {"startedAt": timestamp()}}), "status")
        status = {
            "applicationState": {"state": "RUNNING"},
            "driverInfo": {"podName": driver.name},
            "executionAttempts": 1,
            "submissionAttempts": 1,
            "submissionID": stamp.submission,
        }
        await self.client.merge(application, {"status": status}, "status")
        target = Target(APPLICATIONS.api_version, self.namespace, name, application.uid, stamp.submission)
        return Staged(application, driver, job.assignment(target).to_json())

    async def start_many(self, count, prefix="job", script=None):
        return await in_parallel(lambda number: self.start(f"{prefix}-{number}", script), range(count))

    async def end(self, staged, exit_code=0):
        """The driver exits, and the controller answers at once."""
        ended = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed", "finishedAt": timestamp()}
        status = _pod_status("Failed" if exit_code else "Succeeded", {"terminated": ended})
        await self.client.merge(staged.driver, status, "status")
        await self.conclude(staged, "FAILED" if exit_code else "COMPLETED")

    async def conclude(self, staged, state="COMPLETED"):
        await self.client.merge(staged.application, {"status": {"applicationState": {"state": state}}}, "status")

    async def settled(self):
        """The names of the applications whose driver has been recorded, once, and released."""
        held = {
            pod["metadata"]["uid"]
            for pod in await self.client.list(PODS, self.namespace)
            if marks.DRIVER_FINALIZER in finalizers_of(pod)
        }
        records = {
            each["metadata"]["name"]: decode(annotations_of(each)[marks.RECORD_ANNOTATION], Record.from_json).attempts
            for each in await self.client.list(APPLICATIONS, self.namespace)
        }
        return {name for name, attempts in records.items() if len(attempts) == 1 and attempts[0].pod_uid not in held}


async def in_parallel(work, items, width=16):
    places = asyncio.Semaphore(width)

    async def one(item):
        async with places:
            return await work(item)

    return await asyncio.gather(*map(one, items))


def _driver_pod(application, stamp, script):
    """About what spark-submit makes."""
    name = application.name
    ports = {"driver-rpc-port": 7078, "blockmanager": 7079, "spark-ui": 4040}
    container = {
        "name": marks.DRIVER_CONTAINER,
        "image": _IMAGE,
        "args": ["driver", "--properties-file", "/opt/spark/conf/spark.properties", "local:///pi.py"],
        "env": [
            {"name": "SPARK_APPLICATION_ID", "value": f"spark-{stamp.submission}"},
            {"name": "SPARK_DRIVER_BIND_ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "SPARK_LOCAL_DIRS", "value": "/var/data/spark"},
            {"name": "SPARK_CONF_DIR", "value": "/opt/spark/conf"},
        ],
        "ports": [{"name": key, "containerPort": port} for key, port in ports.items()],
        "resources": {"requests": {"cpu": "1", "memory": "896Mi"}, "limits": {"memory": "896Mi"}},
        "volumeMounts": [{"name": "spark-local-dir-1", "mountPath": "/var/data/spark"}],
    }
    if script is not None:
        container |= {"command": ["sh", "-c", script], "args": []}
    labels = {
        **stamp.labels,
        **marks.DRIVER_LABELS,
        marks.APP_ID_LABEL: f"spark-{stamp.submission}",
        "sparkoperator.k8s.io/app-name": name,
        "sparkoperator.k8s.io/submission-id": stamp.submission,
    }
    return {
        "metadata": {
            "name": f"{name}-driver",
            "labels": labels,
            "finalizers": [marks.DRIVER_FINALIZER],
            "ownerReferences": [application.as_owner()],
        },
        "spec": {
            "restartPolicy": "Never",
            "nodeName": NODE if script is None else None,
            "containers": [container],
            "volumes": [{"name": "spark-local-dir-1", "emptyDir": {}}],
        },
    }


def _pod_status(phase, state):
    is_ready = phase == "Running"
    conditions = {"PodScheduled": True, "Initialized": True, "ContainersReady": is_ready, "Ready": is_ready}
    container = {"name": marks.DRIVER_CONTAINER, "image": _IMAGE, "imageID": "", "ready": is_ready, "restartCount": 0}
    return {
        "status": {
            "phase": phase,
            "conditions": [
                {"type": kind, "status": str(holds), "lastTransitionTime": timestamp()}
                for kind, holds in conditions.items()
            ],
            "containerStatuses": [{**container, "state": state}],
        }
    }
