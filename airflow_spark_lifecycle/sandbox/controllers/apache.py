"""A stand-in for the Apache Spark Kubernetes operator 1.0, bad habits included."""

import asyncio
import contextlib
import copy
import logging

from airflow_spark_lifecycle.kube import patches
from airflow_spark_lifecycle.kube.api_errors import Conflict, NotFound
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import PODS, Object, Ref, Request, dig, finalizers_of, is_deleting
from airflow_spark_lifecycle.sandbox.controllers import apache_status, apache_submission, spark_submit
from airflow_spark_lifecycle.sandbox.controllers.apache_status import (
    RELEASED,
    RETAINED,
    STOPPING,
    enter,
    seconds_left,
    state_of,
)
from airflow_spark_lifecycle.sandbox.controllers.apache_submission import APP_NAME_LABEL, APPLICATIONS
from airflow_spark_lifecycle.sandbox.controllers.loop import Controller, half_a_submission
from airflow_spark_lifecycle.sandbox.stand_in import fault_number, key_of

log = logging.getLogger(__name__)

FINALIZER = "sparkapplications.spark.apache.org/finalizer"

_MISSING_DRIVER_GRACE_MILLIS = 60_000
_PASSES_PER_PERIOD = 5
_RESTART_BACKOFF_MILLIS = 30_000
_TIMEOUT_MILLIS = 300_000
_TIMEOUTS = {
    "DriverRequested": ("driverStartTimeoutMillis", "DriverStartTimedOut"),
    "DriverStarted": ("driverReadyTimeoutMillis", "DriverReadyTimedOut"),
}


class ApacheController(Controller):
    resource = APPLICATIONS
    application_label = APP_NAME_LABEL

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._periods: dict[str, tuple[float, int]] = {}
        """When each application's period ends, by UID, and its passes so far."""

    async def reconcile(self, application: Object) -> float | None:
        if not is_deleting(application) and (pause := self._throttle(application)):
            return pause
        ref, held = Ref.to(APPLICATIONS, application), finalizers_of(application)
        if FINALIZER not in held:
            if not is_deleting(application):
                await patches.add_finalizer(self.client, ref, FINALIZER)
            return None
        status = copy.deepcopy(application.get("status")) or apache_status.first_status()
        state = state_of(status)
        if is_deleting(application) and state == RELEASED:
            await patches.remove_finalizer(self.client, ref, FINALIZER, held)
            return None
        seconds = await self._step(application, status)
        await self.overwrite_status(application, status)
        if state_of(status) != state:
            log.info("%s/%s is %s", *key_of(application), state_of(status))
        return seconds

    def _throttle(self, application: Object) -> float:
        """The real period is 15 s. Here there is none unless it is asked for, so that short jobs stay short."""
        now, uid = asyncio.get_running_loop().time(), application["metadata"]["uid"]
        self._periods = {key: period for key, period in self._periods.items() if period[0] > now}
        ends, passes = self._periods.get(uid, (now + fault_number(application, "rate-limit-seconds"), 0))
        self._periods[uid] = (ends, passes + 1)
        return ends - now if passes >= _PASSES_PER_PERIOD else 0

    async def _step(self, application: Object, status: Object) -> float | None:
        state = state_of(status)
        if is_deleting(application):
            return await self._release(application, status, "Spark application has been shutdown as requested.")
        if state in ("Submitted", "ScheduledToRestart"):
            return await self._request_driver(application, status)
        if state in STOPPING:
            return await self._clean_up(application, status)
        if state in (RELEASED, RETAINED):
            return await self._expire(application, status)
        return await self._observe(application, status)

    async def _request_driver(self, application: Object, status: Object) -> float | None:
        attempt = status["currentAttemptSummary"]["attemptInfo"]["id"]
        config = _tolerations(application).get("restartConfig") or {}
        if attempt and (seconds := seconds_left(status, config.get("restartBackoffMillis", _RESTART_BACKOFF_MILLIS))):
            return seconds
        try:
            await asyncio.sleep(half_a_submission(application))
            if attempt < fault_number(application, "fail-submissions"):
                raise spark_submit.SubmissionFailed("the annotation fail-submissions asked for this failure")
            with spark_submit.reading_spec():
                planned = apache_submission.plan(application, attempt)
            # A pod that has the name already is taken for the driver, whoever made it.
            if not await self.client.get(PODS, planned.namespace, planned.driver["metadata"]["name"]):
                await spark_submit.carry_out(self.client, planned)
            await asyncio.sleep(half_a_submission(application))
        except spark_submit.SubmissionFailed as error:
            enter(status, "SchedulingFailure", f"Failed to request driver from scheduler backend. StackTrace: {error}")
        else:
            enter(status, "DriverRequested")
        return None

    async def _observe(self, application: Object, status: Object) -> float | None:
        driver = self._driver(application)
        if driver is None:
            if seconds := seconds_left(status, _MISSING_DRIVER_GRACE_MILLIS):
                return seconds
            enter(status, "Failed", "Driver removed.")
            return None
        apache_status.observe(status, application["spec"], driver)
        if state_of(status) in _TIMEOUTS:
            setting, timed_out = _TIMEOUTS[state_of(status)]
            if seconds := seconds_left(status, _timeout_millis(application, setting)):
                return seconds
            enter(status, timed_out, "The driver has not responded in time.", driver["status"])
        return None

    async def _clean_up(self, application: Object, status: Object) -> float | None:
        tolerations = _tolerations(application)
        never_restarts = dig(tolerations, "restartConfig", "restartPolicy") in (None, "Never")
        if never_restarts and apache_status.retains(status, tolerations):
            enter(status, RETAINED)
        elif seconds := await self._delete_driver(application, status):
            return seconds
        else:
            apache_status.terminate_or_restart(status, tolerations)
        return None

    async def _expire(self, application: Object, status: Object) -> float | None:
        tolerations = _tolerations(application)
        settings = ("ttlAfterStopMillis", *(("resourceRetainDurationMillis",) if state_of(status) == RETAINED else ()))
        limits = [tolerations[setting] for setting in settings if tolerations.get(setting, -1) >= 0]
        if not limits:
            return None
        if seconds := seconds_left(status, min(limits)):
            return seconds
        if state_of(status) == RETAINED:
            return await self._release(application, status, "The retain duration has passed.")
        await self.client.delete(Ref.to(APPLICATIONS, application))
        return None

    async def _release(self, application: Object, status: Object, message: str) -> float | None:
        if seconds := await self._delete_driver(application, status):
            return seconds
        enter(status, RELEASED, message)
        return None

    async def _delete_driver(self, application: Object, status: Object) -> float:
        """How much longer it will wait for the pod to vanish. A finalizer on the pod stalls it for five minutes."""
        driver = self._driver(application)
        if driver is None:
            return 0
        patience = seconds_left(status, _timeout_millis(application, "forceTerminationGracePeriodMillis"))
        if not is_deleting(driver) or not patience:
            manner = {"propagationPolicy": "Foreground"} if patience else {"gracePeriodSeconds": 0}
            options = {"preconditions": {"uid": driver["metadata"]["uid"]}, **manner}
            with contextlib.suppress(Conflict, NotFound):
                await self.client.request(Request("DELETE", PODS.path(*key_of(driver)), {}, options))
        return patience

    def _driver(self, application: Object) -> Object | None:
        """Any driver by the application's name will do, even that of an earlier attempt."""
        return next(iter(self.pods_of(application, "driver")), None)


def _tolerations(application: Object) -> Object:
    return application["spec"].get("applicationTolerations") or {}


def _timeout_millis(application: Object, setting: str) -> float:
    return float((_tolerations(application).get("applicationTimeoutConfig") or {}).get(setting, _TIMEOUT_MILLIS))
