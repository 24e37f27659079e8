"""Applications whose every move is scripted: the caller plays the operator and the kubelet on a real API server."""

import asyncio
import contextlib
import uuid
from dataclasses import dataclass

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.backends.builder import SparkApplicationBuilder
from airflow_spark_lifecycle.backends.kubeflow.backend import Kubeflow
from airflow_spark_lifecycle.kube.api_errors import Conflict
from airflow_spark_lifecycle.kube.resources import PODS, Ref, Resource, annotations_of, finalizers_of
from airflow_spark_lifecycle.lifecycle.submit_request import SubmitRequest
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.identity import TaskIdentity, TaskTry, TryToken
from airflow_spark_lifecycle.model.outcome import Record
from airflow_spark_lifecycle.model.stored import decode
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef, JobOptions, Origin
from airflow_spark_lifecycle.sandbox.merge import merge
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


def job_for(builder, namespace, name):
    origin = Origin(TaskIdentity("default", "staged", namespace, name, -1, 0), JobOptions(600, 3600, hold=True))
    return SubmitRequest(builder, namespace, name, origin, TaskTry(origin.task, TryToken(1, clock.now())), logs=False)


@dataclass(frozen=True)
class Staged:
    application: Ref
    driver: Ref
    wait_spec: dict

    @property
    def name(self):
        return self.application.name

    def trigger_arguments(self):
        """As the operator would pass them."""
        return {"application_name": self.name, "namespace": self.application.namespace, "assignment": self.wait_spec}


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
        job = job_for(SparkApplicationBuilder(Kubeflow(), manifest()), self.namespace, name)
        tracking = job.tracking_metadata(name, uuid.uuid4().hex)
        body = job.builder.build(tracking).body
        body["metadata"]["annotations"][FAULT_PREFIX + "paused"] = "true"
        application = Ref.to(APPLICATIONS, await self.client.create(APPLICATIONS, self.namespace, body))
        pod = _driver_pod(application, tracking, script)
        driver = Ref.to(PODS, await self.client.create(PODS, self.namespace, pod))
        if script is None:
            await merge(self.client, driver, _pod_status("Running", {"running": {"startedAt": timestamp()}}), "status")
        status = {
            "applicationState": {"state": "RUNNING"},
            "driverInfo": {"podName": driver.name},
            "executionAttempts": 1,
            "submissionAttempts": 1,
            "submissionID": tracking.submission,
        }
        await merge(self.client, application, {"status": status}, "status")
        target = ApplicationRef(APPLICATIONS.api_version, self.namespace, name, application.uid, tracking.submission)
        return Staged(application, driver, job.wait_spec(target).to_json())

    async def start_many(self, count, prefix="job", script=None):
        return await in_parallel(lambda number: self.start(f"{prefix}-{number}", script), range(count))

    async def end(self, staged, exit_code=0):
        """The driver exits, and the controller answers at once."""
        ended = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed", "finishedAt": timestamp()}
        status = _pod_status("Failed" if exit_code else "Succeeded", {"terminated": ended})
        await merge(self.client, staged.driver, status, "status")
        await self.conclude(staged, "FAILED" if exit_code else "COMPLETED")

    async def conclude(self, staged, state="COMPLETED"):
        await merge(self.client, staged.application, {"status": {"applicationState": {"state": state}}}, "status")

    async def settled(self):
        """The names of the applications whose driver has been recorded, once, and released."""
        held = {
            pod["metadata"]["uid"]
            for pod in await self.client.list(PODS, self.namespace)
            if metadata_keys.DRIVER_FINALIZER in finalizers_of(pod)
        }
        records = {
            each["metadata"]["name"]: decode(
                annotations_of(each)[metadata_keys.RECORD_ANNOTATION], Record.from_json
            ).attempts
            for each in await self.client.list(APPLICATIONS, self.namespace)
        }
        return {name for name, attempts in records.items() if len(attempts) == 1 and attempts[0].pod_uid not in held}


async def in_parallel(work, items, width=16):
    places = asyncio.Semaphore(width)

    async def one(item):
        async with places:
            return await work(item)

    return await asyncio.gather(*map(one, items))


def _driver_pod(application, tracking, script):
    """About what spark-submit makes."""
    name = application.name
    ports = {"driver-rpc-port": 7078, "blockmanager": 7079, "spark-ui": 4040}
    container = {
        "name": metadata_keys.DRIVER_CONTAINER,
        "image": _IMAGE,
        "args": ["driver", "--properties-file", "/opt/spark/conf/spark.properties", "local:///pi.py"],
        "env": [
            {"name": "SPARK_APPLICATION_ID", "value": f"spark-{tracking.submission}"},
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
        **tracking.labels,
        **metadata_keys.DRIVER_LABELS,
        metadata_keys.APP_ID_LABEL: f"spark-{tracking.submission}",
        "sparkoperator.k8s.io/app-name": name,
        "sparkoperator.k8s.io/submission-id": tracking.submission,
    }
    return {
        "metadata": {
            "name": f"{name}-driver",
            "labels": labels,
            "finalizers": [metadata_keys.DRIVER_FINALIZER],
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
    container = {
        "name": metadata_keys.DRIVER_CONTAINER,
        "image": _IMAGE,
        "imageID": "",
        "ready": is_ready,
        "restartCount": 0,
    }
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
