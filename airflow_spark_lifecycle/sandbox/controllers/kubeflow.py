"""A stand-in for the controller of the Kubeflow Spark operator 2.5, bad habits included."""

import asyncio
import contextlib
import copy
import hashlib
import logging
import uuid
from collections.abc import Awaitable, Callable

import pendulum

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.kube.api_errors import Conflict, KubeError
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import PODS, SERVICES, Object, Ref, dig, is_deleting, labels_of
from airflow_spark_lifecycle.sandbox.controllers import kubeflow_submission, spark_submit
from airflow_spark_lifecycle.sandbox.controllers.kubeflow_submission import (
    APP_NAME_LABEL,
    APPLICATIONS,
    DRIVER_CONTAINER,
    SUBMISSION_LABEL,
    driver_name,
)
from airflow_spark_lifecycle.sandbox.controllers.loop import Controller, half_a_submission
from airflow_spark_lifecycle.sandbox.stand_in import fault_number, key_of, timestamp

log = logging.getLogger(__name__)

_MISSING_DRIVER_GRACE_SECONDS = 10
_RETRY_INTERVAL_SECONDS = 5
_UI_PORT = 4040
_EDITS_WITHOUT_RERUN = ("suspend", "timeToLiveSeconds")
_EXECUTOR_STATES = {"Pending": "PENDING", "Running": "RUNNING", "Succeeded": "COMPLETED", "Failed": "FAILED"}

Step = Callable[[Object, Object], Awaitable[float | None]]
"""Takes an application and edits a copy of its status. It may return the seconds until the next pass."""


class KubeflowController(Controller):
    resource = APPLICATIONS
    application_label = APP_NAME_LABEL

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._edited: set[str] = set()
        self._steps: dict[str, Step] = {
            "": self._submit,
            "SUBMITTED": self._observe,
            "RUNNING": self._observe,
            "UNKNOWN": self._observe,
            "SUBMISSION_FAILED": self._retry_submission,
            "SUCCEEDING": self._conclude,
            "FAILING": self._conclude,
            "PENDING_RERUN": self._rerun,
            "INVALIDATING": self._invalidate,
            "SUSPENDING": self._suspend,
            "SUSPENDED": self._resume,
            "RESUMING": self._submit,
            "COMPLETED": self._expire,
            "FAILED": self._expire,
        }

    def application_edited(self, old: Object, new: Object) -> None:
        ignored = dict.fromkeys(_EDITS_WITHOUT_RERUN)
        if old["spec"] | ignored != new["spec"] | ignored:
            self._edited.add(new["metadata"]["uid"])

    def notices(self, old_pod: Object, new_pod: Object) -> bool:
        """So a driver that exits beside a live sidecar goes unnoticed until something else happens."""
        return bool(dig(old_pod, "status", "phase") != dig(new_pod, "status", "phase"))

    async def reconcile(self, application: Object) -> float | None:
        uid = application["metadata"]["uid"]
        if is_deleting(application):
            await self._delete_resources(application)
            return None
        status = copy.deepcopy(application.get("status") or {})
        status.setdefault("driverInfo", {})
        state, edited, seconds = _state(status), uid in self._edited, None
        if edited:
            _enter(status, "INVALIDATING")
        elif application["spec"].get("suspend") and state not in ("COMPLETED", "FAILED", "SUSPENDING", "SUSPENDED"):
            _enter(status, "SUSPENDING")
        elif step := self._steps.get(state):
            seconds = await step(application, status)
        # An edit made during a submission fails this write, and the pass that follows submits again.
        await self.write_status(application, status)
        if edited:
            self._edited.discard(uid)
        if _state(status) != state:
            log.info("%s/%s is %s", *key_of(application), _state(status))
        return seconds

    async def _submit(self, application: Object, status: Object) -> None:
        status.update(
            submissionID=str(uuid.uuid4()),
            driverInfo={"podName": driver_name(application)},
            lastSubmissionAttemptTime=timestamp(),
            submissionAttempts=status.get("submissionAttempts", 0) + 1,
        )
        log.info("Submitting %s/%s", *key_of(application))
        half = half_a_submission(application)
        try:
            await asyncio.sleep(half)
            if status["submissionAttempts"] <= fault_number(application, "fail-submissions"):
                raise spark_submit.SubmissionFailed("the annotation fail-submissions asked for this failure")
            with spark_submit.reading_spec():
                planned = kubeflow_submission.plan(application, status["submissionID"])
            await spark_submit.carry_out(self.client, planned)
            await asyncio.sleep(half)
        except spark_submit.SubmissionFailed as error:
            _enter(status, "SUBMISSION_FAILED", f"failed to run spark-submit: {error}")
        else:
            status["applicationState"] = {"state": "SUBMITTED"}
            status["executionAttempts"] = status.get("executionAttempts", 0) + 1

    async def _observe(self, application: Object, status: Object) -> float | None:
        submitted = _state(status) == "SUBMITTED"
        # Only the name is checked, not the submission id.
        driver = self.pods.objects.get((key_of(application)[0], status["driverInfo"].get("podName", "")))
        if driver is None:
            grace = _seconds_left(status.get("lastSubmissionAttemptTime"), _MISSING_DRIVER_GRACE_SECONDS)
            if submitted and grace:
                return grace
            _enter(status, "FAILING", "driver pod not found")
        else:
            status["sparkApplicationId"] = labels_of(driver).get("spark-app-selector", "")
            _enter(status, *_state_of_driver(driver))
        if _state(status) in ("SUCCEEDING", "FAILING"):
            status["terminationTime"] = timestamp()
        self._observe_executors(application, status)
        if submitted and "webUIServiceName" not in status["driverInfo"]:
            await self._expose_ui(application, status)
        return None

    def _observe_executors(self, application: Object, status: Object) -> None:
        present = {
            pod["metadata"]["name"]: _EXECUTOR_STATES.get(dig(pod, "status", "phase"), "UNKNOWN")
            for pod in self.pods_of(application, "executor")
            if labels_of(pod).get(SUBMISSION_LABEL) == status.get("submissionID")
        }
        vanished = "COMPLETED" if _state(status) in ("SUCCEEDING", "COMPLETED") else "FAILED"
        known = status.get("executorState") or {}
        if (
            states := {name: old if old in ("COMPLETED", "FAILED") else vanished for name, old in known.items()}
            | present
        ):
            status["executorState"] = states

    async def _expose_ui(self, application: Object, status: Object) -> None:
        namespace, name = key_of(application)
        service = {
            "metadata": {
                "name": _ui_service_name(name),
                "labels": {APP_NAME_LABEL: name},
                "ownerReferences": [kubeflow_submission.owner(application, controller=True)],
            },
            "spec": {
                "selector": {APP_NAME_LABEL: name, "spark-role": "driver"},
                "ports": [{"name": "spark-driver-ui-port", "port": _UI_PORT}],
            },
        }
        try:
            with contextlib.suppress(Conflict):
                await self.client.create(SERVICES, namespace, service)
        except KubeError as error:
            log.warning("No UI Service for %s/%s: %s", namespace, name, error)
        if created := await self.client.get(SERVICES, namespace, _ui_service_name(name)):
            address = f"{created['spec']['clusterIP']}:{_UI_PORT}"
            status["driverInfo"].update(
                webUIServiceName=_ui_service_name(name), webUIPort=_UI_PORT, webUIAddress=address
            )

    async def _retry_submission(self, application: Object, status: Object) -> float | None:
        if not _may_retry(application, "onSubmissionFailureRetries", status.get("submissionAttempts", 0)):
            _enter(status, "FAILED")
            status["terminationTime"] = timestamp()
        elif seconds := _back_off(application, status, "onSubmissionFailureRetryInterval"):
            return seconds
        elif await self._delete_resources(application):
            return 1
        else:
            await self._submit(application, status)
        return None

    async def _conclude(self, application: Object, status: Object) -> float | None:
        if _state(status) == "SUCCEEDING":
            if dig(application, "spec", "restartPolicy", "type") != "Always":
                _enter(status, "COMPLETED")
                return None
        elif not _may_retry(application, "onFailureRetries", status.get("executionAttempts", 0)):
            _enter(status, "FAILED")
            return None
        elif seconds := _back_off(application, status, "onFailureRetryInterval"):
            return seconds
        await self._delete_resources(application)
        _start_afresh(status, "PENDING_RERUN")
        return None

    async def _rerun(self, application: Object, status: Object) -> None:
        """There is no time limit: a finalizer on the old driver stalls this for good."""
        if not await self._resources(application):
            await self._submit(application, status)

    async def _invalidate(self, application: Object, status: Object) -> None:
        await self._delete_resources(application)
        _start_afresh(status, "PENDING_RERUN", "submissionAttempts", "executionAttempts", "lastSubmissionAttemptTime")

    async def _suspend(self, application: Object, status: Object) -> None:
        await self._delete_resources(application)
        _start_afresh(status, "SUSPENDED")

    async def _resume(self, application: Object, status: Object) -> None:
        if not await self._delete_resources(application) and not application["spec"].get("suspend"):
            _enter(status, "RESUMING")

    async def _expire(self, application: Object, status: Object) -> float | None:
        self._observe_executors(application, status)
        time_to_live = application["spec"].get("timeToLiveSeconds")
        if time_to_live is None or not status.get("terminationTime"):
            return None
        if seconds := _seconds_left(status["terminationTime"], time_to_live):
            return seconds
        await self.client.delete(Ref.to(APPLICATIONS, application))
        return None

    async def _resources(self, application: Object) -> list[Ref]:
        """The driver and its UI Service, by name alone. A terminating pod counts as there."""
        namespace, name = key_of(application)
        driver = dig(application, "status", "driverInfo", "podName") or driver_name(application)
        return [
            Ref.to(resource, found)
            for resource, wanted in ((SERVICES, _ui_service_name(name)), (PODS, driver))
            if (found := await self.client.get(resource, namespace, wanted))
        ]

    async def _delete_resources(self, application: Object) -> bool:
        """Return whether there were any."""
        resources = await self._resources(application)
        for ref in resources:
            await self.client.delete(ref)
        return bool(resources)


def _state(status: Object) -> str:
    return dig(status, "applicationState", "state") or ""


def _enter(status: Object, state: str, error: str | None = None) -> None:
    status.setdefault("applicationState", {}).update({"state": state, **({"errorMessage": error} if error else {})})


def _start_afresh(status: Object, state: str, *also_cleared: str) -> None:
    """The old submission id stays."""
    for field in ("sparkApplicationId", "terminationTime", "executorState", *also_cleared):
        status.pop(field, None)
    status.update(applicationState={"state": state}, driverInfo={})


def _state_of_driver(pod: Object) -> tuple[str, str | None]:
    phase = dig(pod, "status", "phase")
    containers = {each["name"]: each for each in dig(pod, "status", "containerStatuses") or ()}
    ending = dig(containers, DRIVER_CONTAINER, "state", "terminated")
    if phase == "Pending":
        return "SUBMITTED", None
    if phase == "Succeeded" or (ending and ending["exitCode"] == 0):
        return "SUCCEEDING", None
    if ending:
        return "FAILING", f"driver container failed with ExitCode: {ending['exitCode']}, Reason: {ending.get('reason')}"
    if phase == "Failed":
        return "FAILING", "driver container status missing"
    return "RUNNING" if phase == "Running" else "UNKNOWN", None


def _may_retry(application: Object, limit: str, attempts: int) -> bool:
    policy = application["spec"].get("restartPolicy") or {}
    return policy.get("type") == "Always" or (policy.get("type") == "OnFailure" and attempts <= policy.get(limit, -1))


def _back_off(application: Object, status: Object, interval: str) -> float:
    seconds = application["spec"]["restartPolicy"].get(interval, _RETRY_INTERVAL_SECONDS)
    return _seconds_left(status.get("lastSubmissionAttemptTime"), seconds * status.get("submissionAttempts", 0))


def _seconds_left(since: str | None, seconds: float) -> float:
    return clock.seconds_until(pendulum.DateTime.fromisoformat(since).add(seconds=seconds) if since else None) or 0


def _ui_service_name(application: str) -> str:
    name = f"{application}-ui-svc"
    return name if len(name) <= 63 else f"{application[:47]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}-ui-svc"
