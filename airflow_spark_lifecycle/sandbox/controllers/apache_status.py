"""The Apache operator's status: a history of states, and what makes it grow."""

import pendulum

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.kube.resources import Object, dig
from airflow_spark_lifecycle.sandbox.controllers.spark_submit import K8S

INFRASTRUCTURE_FAILURES = ("DriverStartTimedOut", "ExecutorsStartTimedOut", "SchedulingFailure")
FAILURES = (*INFRASTRUCTURE_FAILURES, "DriverReadyTimedOut", "DriverEvicted", "Failed")
STOPPING = ("Succeeded", *FAILURES)
RELEASED, RETAINED = "ResourceReleased", "TerminatedWithoutReleaseResources"

_RESTARTS_AFTER = {"Always": STOPPING, "OnFailure": FAILURES, "OnInfrastructureFailure": INFRASTRUCTURE_FAILURES}
_COUNTERS = ("id", "restartCounter", "failureRestartCounter", "schedulingFailureRestartCounter")
_CONTAINER_FAILED = "Driver has one or more failed critical container(s)."


def first_status() -> Object:
    status = {"stateTransitionHistory": {}, "currentAttemptSummary": {"attemptInfo": dict.fromkeys(_COUNTERS, 0)}}
    enter(status, "Submitted")
    return status


def state_of(status: Object) -> str:
    return str(status["currentState"]["currentStateSummary"])


def enter(status: Object, state: str, message: str = "", observed: Object | None = None) -> None:
    entry: Object = {"currentStateSummary": state, "lastTransitionTime": clock.now().to_iso8601_string()}
    entry |= {key: value for key, value in (("message", message), ("lastObservedDriverStatus", observed)) if value}
    history = status["stateTransitionHistory"]
    status["currentState"] = history[str(max(map(int, history), default=-1) + 1)] = entry


def seconds_left(status: Object, millis: float) -> float:
    """Until the current state is this old."""
    since = pendulum.DateTime.fromisoformat(status["currentState"]["lastTransitionTime"])
    return clock.seconds_until(since.add(seconds=millis / 1000)) or 0


def retains(status: Object, tolerations: Object) -> bool:
    policy = tolerations.get("resourceRetainPolicy")
    return policy == "Always" or (policy == "OnFailure" and state_of(status) in FAILURES)


def terminate_or_restart(status: Object, tolerations: Object) -> None:
    config, state = tolerations.get("restartConfig") or {}, state_of(status)
    old = status["currentAttemptSummary"]["attemptInfo"]
    counts = (True, True, state in FAILURES, state == "SchedulingFailure")
    new = {name: old[name] + 1 if goes_on else 0 for name, goes_on in zip(_COUNTERS, counts, strict=True)}
    limits = {
        "restartCounter": config.get("maxRestartAttempts", 3),
        "failureRestartCounter": config.get("maxRestartOnFailure"),
        "schedulingFailureRestartCounter": config.get("maxRestartOnSchedulingFailure"),
    }
    exceeded = any(limit is not None and new[name] > limit for name, limit in limits.items())
    if exceeded or state not in _RESTARTS_AFTER.get(config.get("restartPolicy", ""), ()):
        # It may say "retained" although the driver has just been deleted.
        enter(status, RETAINED if retains(status, tolerations) else RELEASED)
        return
    enter(status, "ScheduledToRestart")
    history = status["stateTransitionHistory"]
    latest = max(history, key=int)
    status["stateTransitionHistory"] = {latest: history.pop(latest)}
    status["previousAttemptSummary"] = {"attemptInfo": old, "stateTransitionHistory": history}
    status["currentAttemptSummary"] = {"attemptInfo": new}


def observe(status: Object, spec: Object, driver: Object) -> None:
    pod = driver.get("status") or {}
    if ending := _ending(pod, dig(spec, "sparkConf", f"{K8S}.driver.podTemplateContainerName")):
        if pod["phase"] == "Succeeded" and state_of(status) == "DriverRequested":
            # One observer finds that it never became ready, and the next that it has succeeded.
            enter(status, "Failed", "Driver container is terminated without SparkContext initialization.", pod)
        enter(status, *ending, observed=None if pod["phase"] == "Succeeded" else pod)
    elif pod.get("phase") == "Running":
        if state_of(status) == "DriverRequested":
            enter(status, "DriverStarted")
        if state_of(status) == "DriverStarted" and all(each["ready"] for each in pod["containerStatuses"]):
            enter(status, "DriverReady")
            enter(status, "RunningHealthy")


def _ending(pod: Object, main_container: str | None) -> tuple[str, str] | None:
    if not pod.get("containerStatuses"):
        return None
    if pod["phase"] == "Failed":
        return "DriverEvicted" if pod.get("reason") == "Evicted" else "Failed", _CONTAINER_FAILED
    if pod["phase"] == "Succeeded":
        return "Succeeded", "Spark application completed successfully."
    # Unless the driver's container is named, the first sidecar to exit decides.
    critical = (each for each in pod["containerStatuses"] if main_container in (None, each["name"]))
    codes = [ended["exitCode"] for each in critical if (ended := dig(each, "state", "terminated"))]
    if any(codes):
        return "Failed", _CONTAINER_FAILED
    return ("Succeeded", "Driver has critical container(s) exited with 0.") if codes else None
