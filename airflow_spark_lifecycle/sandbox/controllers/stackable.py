"""A stand-in for the Stackable operator for Apache Spark 26.3, bad habits included.

The submit Job is real, but its pod only waits: this controller does what spark-submit would, and tells it how to exit.
"""

import asyncio
import contextlib
import logging

from airflow_spark_lifecycle.kube.api_errors import Conflict, NotFound
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import PODS, Object, Ref, annotations_of, dig, labels_of
from airflow_spark_lifecycle.sandbox.controllers import spark_submit, stackable_submission
from airflow_spark_lifecycle.sandbox.controllers.loop import Controller, half_a_submission
from airflow_spark_lifecycle.sandbox.controllers.spark_submit import K8S
from airflow_spark_lifecycle.sandbox.controllers.stackable_submission import (
    APPLICATIONS,
    INSTANCE_LABEL,
    OUTPUT_ANNOTATION,
    SUBMITTED,
)
from airflow_spark_lifecycle.sandbox.merge import merge
from airflow_spark_lifecycle.sandbox.stand_in import FAULT_PREFIX, fault_number, key_of

log = logging.getLogger(__name__)

_DRIVER_ANNOTATION = FAULT_PREFIX + "driver"
_JOB_LABEL = "batch.kubernetes.io/job-name"
_FINAL_PHASES = ("Succeeded", "Failed")


class StackableController(Controller):
    resource = APPLICATIONS
    application_label = INSTANCE_LABEL

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._handled: dict[str, str] = {}
        """The version at which each driver, by UID, was last seen."""

    def notices(self, old_pod: Object, new_pod: Object) -> bool:
        """Any update of a driver has its phase copied again, over that of another driver."""
        return labels_of(new_pod).get("spark-role") == "driver" or super().notices(old_pod, new_pod)

    async def reconcile(self, application: Object) -> None:
        if not application.get("status"):
            for resource, body in stackable_submission.belongings(application):
                with contextlib.suppress(Conflict):
                    await self.client.create(resource, key_of(application)[0], body)
            # Nothing watches the Job, so this is the last word if it fails.
            await self._report(application, "Unknown")
        for driver in self.pods_of(application, "driver"):
            await self._copy_phase(application, driver)
        submit_pods = [pod for pod in self.pods_of(application, None) if _JOB_LABEL in labels_of(pod)]
        for pod in submit_pods:
            await self._play_spark_submit(application, Ref.to(PODS, pod), len(submit_pods))

    async def _copy_phase(self, application: Object, driver: Object) -> None:
        """Of any driver by the application's name, each time that it changes."""
        uid, phase = driver["metadata"]["uid"], dig(driver, "status", "phase")
        version = driver["metadata"]["resourceVersion"]
        if phase is None or self._handled.get(uid) == version:
            return
        await self._report(application, phase)
        if phase in _FINAL_PHASES:
            await self.client.delete(Ref.to(PODS, driver))
        present = {pod["metadata"]["uid"] for pod in self.pods.objects.values()}
        self._handled = {key: seen for key, seen in self._handled.items() if key in present} | {uid: version}

    async def _report(self, application: Object, phase: str) -> None:
        await self.overwrite_status(application, {"phase": phase, "resolvedTemplateRef": []})
        application["status"] = {"phase": phase, "resolvedTemplateRef": []}
        log.info("%s/%s is %s", *key_of(application), phase)

    async def _play_spark_submit(self, application: Object, ref: Ref, submissions: int) -> None:
        pod = await self._running(ref)
        if pod is None or OUTPUT_ANNOTATION in annotations_of(pod):
            return
        driver_name = annotations_of(pod).get(_DRIVER_ANNOTATION)
        try:
            driver_name = driver_name or await self._submit(application, ref, submissions)
        except spark_submit.SubmissionFailed as error:
            await self._annotate(ref, OUTPUT_ANNOTATION, f'Exception in thread "main" {error}')
            return
        waits = dig(application, "spec", "sparkConf", f"{K8S}.submission.waitAppCompletion") != "false"
        driver = await self.client.get(PODS, ref.namespace, driver_name) if waits else None
        if driver is None or dig(driver, "status", "phase") in _FINAL_PHASES:
            # A driver's failure doesn't fail spark-submit.
            await self._annotate(ref, OUTPUT_ANNOTATION, SUBMITTED)

    async def _submit(self, application: Object, ref: Ref, submissions: int) -> str:
        await asyncio.sleep(half_a_submission(application))
        if submissions <= fault_number(application, "fail-submissions"):
            raise spark_submit.SubmissionFailed("the annotation fail-submissions asked for this failure")
        if await self._running(ref) is None:
            raise spark_submit.SubmissionFailed("spark-submit was stopped")
        with spark_submit.reading_spec():
            planned = stackable_submission.plan(application)
        await spark_submit.carry_out(self.client, planned)
        name: str = planned.driver["metadata"]["name"]
        await self._annotate(ref, _DRIVER_ANNOTATION, name)
        await asyncio.sleep(half_a_submission(application))
        return name

    async def _running(self, ref: Ref) -> Object | None:
        pod = await self.client.reread(ref)
        return pod if dig(pod, "status", "phase") == "Running" else None

    async def _annotate(self, ref: Ref, key: str, value: str) -> None:
        with contextlib.suppress(Conflict, NotFound):
            await merge(self.client, ref, {"metadata": {"annotations": {key: value}}})
