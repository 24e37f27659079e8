"""The stand-in controller has the habits of the Apache operator."""

import pendulum

from airflow_spark_lifecycle.kube.resources import PODS, Ref, dig, is_deleting
from airflow_spark_lifecycle.sandbox.controllers.apache_submission import APPLICATIONS
from tests.sandbox.harness import AWAIT_CUE, CUES, HOLD, IMAGE, shell
from tests.support.waiting import until


async def submit(space, *containers, finalizers=(), annotations=None, **tolerations):
    template = {"metadata": {"finalizers": finalizers}, "spec": {"containers": containers, "volumes": [CUES]}}
    spec = {
        "runtimeVersions": {"sparkVersion": "4.0.0"},
        "sparkConf": {"spark.kubernetes.container.image": IMAGE},
        "driverSpec": {"podTemplateSpec": template},
        "applicationTolerations": tolerations,
    }
    application = await space.create(APPLICATIONS, "job", metadata={"annotations": annotations}, spec=spec)
    return application, Ref.to(PODS, await until(lambda: space.client.get(PODS, space.name, "job-0-driver")))


def state(application):
    return dig(application, "status", "currentState", "currentStateSummary")


async def history_at_the_end(space, application):
    status = (await space.until(application, lambda seen: state(seen) == "ResourceReleased"))["status"]
    history = status["stateTransitionHistory"]
    return [history[key]["currentStateSummary"] for key in sorted(history, key=int)]


async def test_a_held_driver_stalls_the_clean_up(space):
    application, driver = await submit(space, shell("true"), finalizers=[HOLD])
    await space.until(driver, is_deleting)
    assert state(await space.client.reread(application)) == "Succeeded"
    await space.release(driver)
    assert (await history_at_the_end(space, application))[-2:] == ["Succeeded", "ResourceReleased"]


async def test_it_goes_on_without_the_held_driver_once_its_patience_ends(space):
    limits = {"forceTerminationGracePeriodMillis": 300}
    application, driver = await submit(space, shell("true"), finalizers=[HOLD], applicationTimeoutConfig=limits)
    await history_at_the_end(space, application)
    assert is_deleting(await space.client.reread(driver))


async def test_a_sidecar_decides_unless_the_drivers_container_is_named(space):
    application, _ = await submit(space, shell(AWAIT_CUE), shell("true", "sidecar"))
    assert (await history_at_the_end(space, application))[-2:] == ["Succeeded", "ResourceReleased"]


async def test_a_job_needs_more_passes_than_one_period_of_the_rate_limit_has(space):
    limit = {"sandbox.airflow-spark-lifecycle/rate-limit-seconds": "3"}
    application, driver = await submit(space, shell(AWAIT_CUE), annotations=limit)
    await space.until(application, lambda seen: state(seen) == "RunningHealthy")
    await space.cue(driver)
    released = await space.until(application, lambda seen: state(seen) == "ResourceReleased")
    times = released["metadata"]["creationTimestamp"], released["status"]["currentState"]["lastTransitionTime"]
    assert pendulum.interval(*map(pendulum.parse, times)).total_seconds() >= 3
