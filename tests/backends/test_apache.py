import pytest

from airflow_spark_lifecycle.backends.builder import SparkApplicationBuilder
from airflow_spark_lifecycle.backends.protocol import TrackingMetadata
from airflow_spark_lifecycle.backends.registry import backend_of, operator_for
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.application import Stage

APACHE = operator_for("spark.apache.org/v1")
CONTAINER_NAME = "spark.kubernetes.driver.podTemplateContainerName"


def prepared(spec, hold=True):
    tracking = TrackingMetadata("job", "default", "abc", {metadata_keys.SUBMISSION_LABEL: "abc"}, {}, hold)
    return SparkApplicationBuilder(APACHE, {"spec": spec}).build(tracking).body["spec"]


def with_containers(*containers):
    return {"driverSpec": {"podTemplateSpec": {"spec": {"containers": list(containers)}}}}


def read_status(*states, first_key=0, config=None, conf=None, **counters):
    entries = [each if isinstance(each, dict) else {"currentStateSummary": each} for each in states]
    # The API server sorts the keys as text.
    history = dict(sorted((str(key), entry) for key, entry in enumerate(entries, first_key)))
    status = {
        "currentState": entries[-1],
        "stateTransitionHistory": history,
        "currentAttemptSummary": {"attemptInfo": {"id": 0, **counters}},
    }
    spec = {"applicationTolerations": {"restartConfig": config or {}}, "sparkConf": conf or {}}
    return APACHE.read_status({"spec": spec, "status": status})


def failed(message="", **exit_codes):
    statuses = [{"name": name, "state": {"terminated": {"exitCode": code}}} for name, code in exit_codes.items()]
    observed = {"phase": "Failed", "containerStatuses": statuses}
    return {"currentStateSummary": "Failed", "message": message, "lastObservedDriverStatus": observed}


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ({}, "spark-kubernetes-driver"),
        (with_containers({"name": "mine"}, {"name": "sidecar"}), "mine"),
        ({**with_containers({"name": "sidecar"}, {"name": "mine"}), "sparkConf": {CONTAINER_NAME: "mine"}}, "mine"),
    ],
)
@pytest.mark.parametrize("hold", [True, False])
def test_the_operator_is_told_the_container_that_spark_takes_for_the_driver(spec, name, hold):
    assert prepared(spec, hold)["sparkConf"][CONTAINER_NAME] == name


def test_the_users_template_file_is_not_overridden():
    spec = prepared({"sparkConf": {"spark.kubernetes.driver.podTemplateFile": "s3a://bucket/driver.yaml"}})

    assert "driverSpec" not in spec
    assert CONTAINER_NAME not in spec["sparkConf"]
    assert spec["sparkConf"][f"spark.kubernetes.driver.label.{metadata_keys.SUBMISSION_LABEL}"] == "abc"


def test_the_name_is_in_the_environment_unless_the_user_has_set_it():
    conf = prepared(with_containers({"name": "mine", "env": [{"name": "SPARK_APPLICATION_NAME"}]}))["sparkConf"]

    assert conf["spark.executorEnv.SPARK_APPLICATION_NAME"] == "job"
    assert "spark.kubernetes.driverEnv.SPARK_APPLICATION_NAME" not in conf


@pytest.mark.parametrize(("spark_id", "attempt"), [("job-12", "12"), ("mine-12", None), ("job-3f9a", None)])
def test_a_pod_tells_its_attempt_only_by_the_operators_own_id(spark_id, attempt):
    pod = {"metadata": {"labels": {"spark.operator/spark-app-name": "job", metadata_keys.APP_ID_LABEL: spark_id}}}

    assert backend_of(pod).attempt_of(pod) == attempt


@pytest.mark.parametrize(
    ("states", "state", "cause"),
    [
        (["Failed", "Succeeded", "ResourceReleased"], "succeeded", "completed"),
        (["Succeeded", "TerminatedWithoutReleaseResources", "ResourceReleased"], "succeeded", "completed"),
        (["RunningHealthy", "ResourceReleased"], "failed", "application_deleted"),
        (["DriverEvicted", "ResourceReleased"], "failed", "evicted"),
        (["ExecutorsStartTimedOut", "ResourceReleased"], "timed_out", "startup_timeout"),
        ([failed("Driver removed. This could"), "ResourceReleased"], "lost", "driver_not_found"),
        ([failed(mine=3, sidecar=0), "ResourceReleased"], "failed", "driver_failed"),
        ([failed(sidecar=1, mine=0), "ResourceReleased"], "succeeded", "completed"),
        ([failed(sidecar=0), "ResourceReleased"], "failed", "application_failed"),
    ],
)
def test_the_result_is_that_of_the_last_state_before_the_end(states, state, cause):
    seen = read_status(*states, first_key=9, conf={CONTAINER_NAME: "mine"})

    assert (seen.stage, seen.result.state, seen.result.cause) == (Stage.FINAL, state, cause)


@pytest.mark.parametrize(
    ("state", "config", "counters", "expected"),
    [
        ("Failed", {}, {}, False),
        ("Succeeded", {"restartPolicy": "OnFailure"}, {}, False),
        ("Failed", {"restartPolicy": "OnFailure"}, {"restartCounter": 2}, True),
        ("Failed", {"restartPolicy": "OnFailure"}, {"restartCounter": 3}, False),
        ("Failed", {"restartPolicy": "OnFailure", "restartCounterResetMillis": 0}, {"restartCounter": 3}, True),
        ("Failed", {"restartPolicy": "OnFailure", "maxRestartOnFailure": 1}, {"failureRestartCounter": 1}, False),
        ("SchedulingFailure", {"restartPolicy": "OnFailure", "maxRestartOnSchedulingFailure": 0}, {}, False),
        ("Failed", {"restartPolicy": "OnInfrastructureFailure"}, {}, False),
        ("DriverStartTimedOut", {"restartPolicy": "OnInfrastructureFailure"}, {}, True),
        ("RunningHealthy", {"restartPolicy": "OnFailure"}, {}, True),
        ("RunningHealthy", {}, {}, False),
        ("AStateOfALaterRelease", {}, {}, True),
    ],
)
def test_whether_another_attempt_follows(state, config, counters, expected):
    assert read_status(state, config=config, **counters).will_retry is expected


def test_a_scheduled_restart_still_speaks_of_the_attempt_that_ended():
    seen = read_status("ScheduledToRestart", config={"restartPolicy": "OnFailure"}, id=1)

    assert (seen.stage, seen.attempt_id, seen.attempts, seen.backoff_seconds) == (Stage.ENDED, "0", 1, 30)


def test_a_refusal_loses_its_stack_trace_and_its_secrets():
    message = (
        "Failed to request driver from scheduler backend. StackTrace: KubernetesClientException: Failure executing: "
        "POST. Message: exceeded quota: small, for hunter2-hunter2. Received status: Status(code=403)\n\tat a.B(B.java)"
    )
    refused = {"currentStateSummary": "SchedulingFailure", "message": message}
    result = read_status(refused, "ResourceReleased", conf={"spark.my.password": "hunter2-hunter2"}).result

    assert (result.cause, result.message) == (
        "quota_exceeded",
        "The submission failed: exceeded quota: small, for ***.",
    )
