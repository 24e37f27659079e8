"""The stand-in controller has the habits of the Kubeflow operator's."""

import pytest
import yaml

from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, PODS, SERVICES, Ref, dig, is_deleting
from airflow_spark_lifecycle.sandbox.controllers.kubeflow_submission import APPLICATIONS
from airflow_spark_lifecycle.sandbox.merge import merge
from tests.sandbox.harness import AWAIT_CUE, CUES, HOLD, IMAGE, shell, state_of
from tests.support.waiting import until

DRIVER = "spark-kubernetes-driver"
SPEC = {
    "type": "Python",
    "sparkVersion": "4.0.0",
    "image": IMAGE,
    "mainApplicationFile": "local:///opt/spark/examples/src/main/python/pi.py",
    "executor": {},
}


def template(script, finalizers=()):
    return {
        "metadata": {"finalizers": [*finalizers]},
        "spec": {"containers": [shell(script, DRIVER)], "volumes": [CUES]},
    }


async def submit(space, script="true", *, hold=False, faults=None, driver=None, **spec):
    driver = {"template": template(script, [HOLD] if hold else []), **(driver or {})}
    annotations = {f"sandbox.airflow-spark-lifecycle/{name}": value for name, value in (faults or {}).items()}
    spec = {**SPEC, "driver": driver, **spec}
    return await space.create(APPLICATIONS, "job", metadata={"annotations": annotations}, spec=spec)


async def reaches(space, application, *states):
    seen = await space.until(application, lambda seen: dig(seen, "status", "applicationState", "state") in states)
    return seen["status"]


async def driver_pod(space):
    return Ref.to(PODS, await until(lambda: space.client.get(PODS, space.name, "job-driver")))


@pytest.mark.slow
async def test_real_spark_computes_pi_and_the_cascade_leaves_nothing(space):
    application = await submit(space, driver={"template": None, "serviceAccount": "spark"})
    driver = await driver_pod(space)
    try:
        status = await reaches(space, application, "COMPLETED", "FAILED")
    finally:
        print(log := await space.log(driver, timestamps="true"))
    assert "Pi is roughly 3." in log
    assert status["applicationState"] == {"state": "COMPLETED"}
    assert status["sparkApplicationId"].startswith("spark-")
    await space.client.delete(application)
    for resource in (PODS, CONFIG_MAPS, SERVICES):
        await until(lambda: space.client.list(resource, space.name), lambda left: not left)  # noqa: B023


async def test_a_lagging_controller_misses_a_driver_that_succeeded(space):
    application = await submit(space, AWAIT_CUE, faults={"lag-seconds": "2"})
    await reaches(space, application, "RUNNING")
    driver = await driver_pod(space)
    await space.cue(driver)
    await space.ended(driver)
    await space.client.delete(driver)
    status = await reaches(space, application, "COMPLETED", "FAILED")
    assert status["applicationState"] == {"state": "FAILED", "errorMessage": "driver pod not found"}


async def test_a_rerun_waits_for_the_old_driver_to_vanish(space):
    policy = {"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 1}
    application = await submit(space, "exit 3", hold=True, restartPolicy=policy)
    waiting = await reaches(space, application, "PENDING_RERUN")
    assert (waiting["executionAttempts"], waiting["driverInfo"]) == (1, {})
    await space.release(await driver_pod(space))
    status = await reaches(space, application, "FAILED")
    assert (status["submissionAttempts"], status["executionAttempts"]) == (2, 2)
    assert "ExitCode: 3" in status["applicationState"]["errorMessage"]


async def test_a_failed_submission_is_retried(space):
    policy = {"type": "OnFailure", "onSubmissionFailureRetries": 1, "onSubmissionFailureRetryInterval": 1}
    application = await submit(space, faults={"fail-submissions": "1"}, restartPolicy=policy)
    status = await reaches(space, application, "COMPLETED", "FAILED")
    assert (status["submissionAttempts"], status["executionAttempts"]) == (2, 1)


async def test_an_edit_during_the_submission_makes_it_submit_twice(space):
    application = await submit(space, faults={"submit-seconds": "2"})
    await driver_pod(space)
    await space.annotate(application, {"touched": "yes"})
    status = await reaches(space, application, "COMPLETED", "FAILED")
    assert "driver pod already exist" in status["applicationState"]["errorMessage"]


async def test_a_driver_that_exits_beside_a_sidecar_is_noticed_only_by_chance(space):
    application = await submit(space, AWAIT_CUE, driver={"sidecars": [shell("sleep 600", "sidecar")]})
    await reaches(space, application, "RUNNING")
    driver = await driver_pod(space)
    await space.cue(driver)
    await space.until(driver, lambda seen: "terminated" in state_of(seen, DRIVER))
    # The controller has had time enough when it has taken another application from start to end.
    other = await space.create(APPLICATIONS, "other", spec={**SPEC, "driver": {"template": template("true")}})
    await reaches(space, other, "COMPLETED")
    assert dig(await space.client.reread(application), "status", "applicationState", "state") == "RUNNING"
    await space.annotate(application, {"touched": "yes"})
    await reaches(space, application, "COMPLETED")
    await space.client.delete(application)


async def test_suspending_stops_the_driver_and_resuming_starts_another(space):
    application = await submit(space, AWAIT_CUE, hold=True)
    await reaches(space, application, "RUNNING")
    first = await driver_pod(space)
    await merge(space.client, application, {"spec": {"suspend": True}})
    await reaches(space, application, "SUSPENDED")
    assert is_deleting(await space.client.reread(first))
    await merge(space.client, application, {"spec": {"suspend": False}})
    await space.release(first)
    await reaches(space, application, "RUNNING")
    second = await driver_pod(space)
    assert second != first
    await space.cue(second)


async def test_a_spec_edit_reruns_a_finished_application_and_a_ttl_deletes_it(space):
    application = await submit(space)
    first = await reaches(space, application, "COMPLETED")
    await merge(space.client, application, {"spec": {"arguments": ["again"]}})
    await space.until(application, lambda seen: seen["status"]["submissionID"] != first["submissionID"])
    assert (await reaches(space, application, "COMPLETED"))["executionAttempts"] == 1
    await merge(space.client, application, {"spec": {"timeToLiveSeconds": 0}})
    await space.until(application, lambda seen: seen is None)


async def test_paused_and_no_owner(space):
    application = await submit(space, faults={"paused": "true", "no-owner": "true"})
    other = await space.create(APPLICATIONS, "other", spec={**SPEC, "driver": {"template": template("true")}})
    await reaches(space, other, "COMPLETED")
    assert "status" not in await space.client.reread(application)
    await space.annotate(application, {"sandbox.airflow-spark-lifecycle/paused": None})
    assert "ownerReferences" not in (await space.client.reread(await driver_pod(space)))["metadata"]


async def test_a_template_file_serves_where_there_is_no_template(space, tmp_path):
    file = tmp_path / "driver.yaml"
    file.write_text(yaml.safe_dump(template('echo "$ONE $TWO"')))
    driver = {"template": None, "envVars": {"ONE": "1"}, "env": [{"name": "TWO", "value": "2"}]}
    conf = {"spark.kubernetes.driver.podTemplateFile": str(file)}
    await reaches(space, await submit(space, driver=driver, sparkConf=conf), "COMPLETED")
    assert await space.log(await driver_pod(space)) == "1 2\n"


async def test_a_template_without_containers_fails_as_it_does_in_spark(space):
    status = await reaches(space, await submit(space, driver={"template": {"metadata": {}}}), "FAILED")
    assert "NullPointerException" in status["applicationState"]["errorMessage"]
