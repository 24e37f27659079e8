"""The task's result is the job's true result."""

import pendulum
import pytest

from airflow_spark_lifecycle import SparkInfrastructureError, SparkJobError
from airflow_spark_lifecycle.compat import AirflowSkipException
from airflow_spark_lifecycle.kube.resources import EVENTS, Ref, finalizers_of, is_deleting, labels_of
from airflow_spark_lifecycle.model import metadata_keys
from tests.scenarios.jobs import AT_ONCE, FAULT_PREFIX, LASTING_SIDECAR, Job
from tests.support.waiting import eventually
from tests.support.world import driver_state


def test_success(world, task):
    run = task().start()
    driver = world.running_driver()
    run.until_logged("driver is ready")
    world.exit(driver, 0)

    result = run.result()

    ended = driver_state(world.ended_driver())["terminated"]
    name = world.application()["metadata"]["name"]
    assert (result["metadata"]["name"], result["metadata"]["namespace"]) == (name, world.namespace)
    assert run.outcome == {
        "version": 1,
        "state": "succeeded",
        "cause": "completed",
        "message": "The driver exited with code 0.",
        "exit_code": 0,
        "start_time": pendulum.parse(ended["startedAt"]).isoformat(),
        "termination_time": pendulum.parse(ended["finishedAt"]).isoformat(),
        "attempts": 1,
        "launches": 1,
        "application_name": name,
        "namespace": world.namespace,
        "spark_application_id": labels_of(driver)["spark-app-selector"],
        "driver_pod": driver["metadata"]["name"],
    }
    assert result.items() >= run.outcome.items()
    first_seen = next(pod for pod in world.pods.versions if pod["metadata"]["uid"] == driver["metadata"]["uid"])
    assert metadata_keys.DRIVER_FINALIZER in finalizers_of(first_seen)
    lines = run.task.log.lines
    assert [line for line in lines if line.startswith("driver ")] == ["driver is ready", "driver exits with 0"]
    assert sum(" ended: " in line for line in lines) == 1
    world.assert_nothing_left(drivers=1)


def test_failure_names_the_exception_and_reaches_xcom(world, task):
    traceback = "echo 'Traceback (most recent call last):'; echo '  File job.py'; echo 'KeyError: customer'"
    run = task(Job(last_words=traceback)).start()
    world.exit(world.running_driver(), 3)

    error = run.error()

    assert isinstance(error, SparkJobError)
    assert "exited with code 3" in str(error)
    assert "KeyError: customer" in str(error)
    assert (run.outcome["state"], run.outcome["cause"], run.outcome["exit_code"]) == ("failed", "driver_failed", 3)
    assert run.outcome["termination_time"]
    world.assert_nothing_left(drivers=1)


def test_driver_deleted_at_exit_while_the_controller_lags(world, task):
    run = task(Job(restarts=1, faults={"lag-seconds": 3})).start()
    world.exit(world.running_driver(), 0)
    world.delete(world.ended_driver())

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)
    assert any(map(world.jobs.says_completed, world.applications.versions))


def test_driver_deleted_at_exit_while_nobody_watches(world, task):
    run = task().start(paused=True)
    world.exit(world.running_driver(), 0)
    world.delete(world.ended_driver())
    run.resume()

    assert run.result()["exit_code"] == 0
    world.assert_nothing_left(drivers=1)


@pytest.mark.needs("ttl")
def test_ttl_deletes_the_application_at_once(world, task):
    run = task(Job(AT_ONCE, ttl=1)).start(paused=True)
    world.application(is_deleting)
    run.resume()

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


def test_sidecar_lives_on(world, task):
    run = task(Job(sidecar=LASTING_SIDECAR)).start()
    world.exit(world.running_driver(), 0)

    result = run.result()

    finished_at = driver_state(world.ended_driver())["terminated"]["finishedAt"]
    assert (result["state"], result["termination_time"]) == ("succeeded", pendulum.parse(finished_at).isoformat())
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("deferred")
def test_native_sidecar_that_dies_badly_when_the_driver_has_finished(world, task):
    proxy = {"name": "istio-proxy", "image": world.tier.shell_image, "command": ["sh", "-c", LASTING_SIDECAR]}
    run = task(Job(pod={"initContainers": [{**proxy, "restartPolicy": "Always"}]})).start()
    world.exit(world.running_driver(), 0)

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


def test_sidecar_fails(world, task):
    run = task(Job(sidecar="exit 1")).start()
    driver = world.running_driver()
    world.driver(holds=lambda pod: any("terminated" in each["state"] for each in pod["status"]["containerStatuses"]))
    world.exit(driver, 0)

    result = run.result()

    assert result["state"] == "succeeded"
    assert result["termination_time"]
    world.assert_nothing_left(drivers=1)


@pytest.mark.parametrize("watch_begins", ["before", "afterwards"])
def test_deleted_driver_that_exits_zero_was_interrupted(world, task, watch_begins):
    run = task(Job(on_sigterm=0)).start(paused=watch_begins == "afterwards")
    driver = world.running_driver()
    if watch_begins == "before":
        run.until_logged("is running")
    world.delete(driver)
    assert driver_state(world.ended_driver())["terminated"]["exitCode"] == 0
    run.resume()

    assert isinstance(run.error(), SparkInfrastructureError)
    assert (run.outcome["state"], run.outcome["cause"], run.outcome["exit_code"]) == ("failed", "interrupted", 0)
    world.assert_nothing_left(drivers=1)


def expire_events(world):
    for event in world.run(world.client.list(EVENTS, world.namespace)):
        world.run(world.client.delete(Ref.to(EVENTS, event)))


@pytest.mark.tiers("sandbox", "node")
@pytest.mark.modes("deferred")
@pytest.mark.parametrize(("was_stopped", "cause"), [(True, "end_unknown"), (False, "completed")])
def test_deleted_driver_that_exited_zero_is_first_seen_after_its_events_are_gone(world, task, was_stopped, cause):
    run = task(Job(on_sigterm=0, restarts=1)).start(paused=True)
    driver = world.running_driver()
    if not was_stopped:
        world.exit(driver, 0)
        world.driver(holds=lambda pod: pod["status"]["phase"] == "Succeeded")
    world.delete(driver)
    world.ended_driver()
    expire_events(world)
    run.resume()

    outcome = run.error().outcome if was_stopped else run.result()

    assert (outcome["state"], outcome["cause"]) == ("lost" if was_stopped else "succeeded", cause)
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("deferred")
def test_evicted_driver(world, task):
    run = task(Job(on_sigterm=0)).start()
    world.evict(world.running_driver())

    assert isinstance(run.error(), SparkInfrastructureError)
    assert run.outcome["cause"] == "evicted"
    world.assert_nothing_left(drivers=1)


@pytest.mark.needs("operator")
def test_application_deleted_while_its_driver_has_no_owner(world, task):
    run = task(Job(faults={"no-owner": "true"})).start()
    world.add_executor(world.running_driver())
    world.delete(world.application())

    assert isinstance(run.error(), SparkInfrastructureError)
    assert (run.outcome["state"], run.outcome["cause"]) == ("failed", "application_deleted")
    world.assert_nothing_left(drivers=1)


@pytest.mark.needs("restart")
def test_operator_restarts_a_failed_attempt(world, task):
    run = task(Job(restarts=1)).start()
    world.exit(world.running_driver(1), 1)
    world.exit(world.running_driver(2), 0)

    result = run.result()

    assert (result["state"], result["attempts"]) == ("succeeded", 2)
    log = str(run.task.log)
    assert log.index("driver exits with 1") < log.index("driver exits with 0")
    assert log.index("ended: failed") < log.index("ended: succeeded")
    world.assert_nothing_left(drivers=2)


@pytest.mark.needs("restart")
@pytest.mark.modes("deferred")
def test_operator_runs_out_of_restarts(world, task):
    run = task(Job("exit 3", restarts=1)).start()

    assert isinstance(run.error(), SparkJobError)
    assert (run.outcome["exit_code"], run.outcome["attempts"]) == (3, 2)
    world.assert_nothing_left(drivers=2)


@pytest.mark.tiers("sandbox")
@pytest.mark.backends("kubeflow")
@pytest.mark.modes("deferred")
def test_silent_controller_neither_hides_a_success_nor_runs_it_again(world, task):
    run = task(Job(restarts=1)).start()
    driver = world.running_driver()
    run.until_logged("is running")
    world.annotate(world.application(lambda application: application.get("status")), {FAULT_PREFIX + "paused": "true"})
    world.exit(driver, 0)
    world.delete(world.ended_driver())

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)
    assert not any(map(world.jobs.says_completed, world.applications.versions))


@pytest.mark.modes("deferred")
def test_everything_is_removed_between_the_event_and_the_worker(world, task):
    def remove_everything():
        for obj in (world.application(), world.driver()):
            world.remove(obj)
        eventually(world.leftovers, lambda left: not left)

    run = task(Job(AT_ONCE)).start(paused=True)
    run.before_resuming = remove_everything
    run.resume()

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@pytest.mark.backends("kubeflow", "native")
@pytest.mark.modes("blocking")
def test_skip_on_exit_code(world, task):
    run = task(Job("exit 3"), skip_on_exit_code=[3]).start()

    assert isinstance(run.error(), AirflowSkipException)
    assert run.outcome["exit_code"] == 3
    world.assert_nothing_left(drivers=1)
