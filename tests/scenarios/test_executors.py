"""Executors and a driver that lives on. A scripted driver prints what real Spark did, and the test creates its pods."""

from datetime import timedelta

import pytest

from airflow_spark_lifecycle import SparkInfrastructureError, SparkJobError
from airflow_spark_lifecycle.compat import AirflowTaskTimeout
from airflow_spark_lifecycle.executors import stall_check
from airflow_spark_lifecycle.kube.resources import PODS, Ref
from airflow_spark_lifecycle.lifecycle.api import list_events
from tests.diagnosis.replay import log_of
from tests.scenarios.jobs import Job
from tests.support.executor_pods import executor_pod, exited, running
from tests.support.scenes import WAIT_FOR_CUE, scripted
from tests.support.waiting import eventually

# On the real node, `make test-system SUITE=failures` has real executors instead.
pytestmark = pytest.mark.tiers("sandbox")
only_native = pytest.mark.backends("native")
only_kubeflow = pytest.mark.backends("kubeflow")
deferred, blocking = pytest.mark.modes("deferred"), pytest.mark.modes("blocking")

NO_SUCH_NODE = {"nodeSelector": {"disk": "ssd"}}


def printing(name, *, then=WAIT_FOR_CUE):
    # The sandbox would turn that path into the one of its own Spark.
    text = "\n".join(log_of(name)[-150:]).replace("/opt/spark/shipped", "/jobs")
    return Job(f"cat <<'END'\n{text}\nEND\n{then}")


def quietly(name):
    """Whatever a job prints after an exception makes that look handled."""
    return printing(name, then=WAIT_FOR_CUE.replace("echo ", ": "))


def with_running_driver(world, task):
    """The wait has yet to begin, so that a short limit doesn't hit the driver."""
    run = task.start(paused=True)
    return run, world.driver(holds=lambda pod: pod["status"]["phase"] == "Running")


def shell(script):
    return {"command": ["sh", "-c", script]}


@deferred
def test_an_executor_that_was_oom_killed_explains_a_crashed_worker(world, task):
    run = task(quietly("worker-memory"), get_logs=False).start()
    driver = world.driver(holds=lambda pod: pod["status"]["phase"] == "Running")
    executors = scripted(world, driver)
    pod = world.run(executors.add(1, running()))
    run.until_logged("Executors: 1 running.")

    world.run(executors.lose(pod, exited(0, "OOMKilled")))
    run.until_logged("1 lost (1 OOMKilled")
    world.exit(driver, 1)

    assert isinstance(run.error(), SparkJobError)
    assert run.outcome["cause"] == "executor_out_of_memory"
    assert "The pod of executor 1 says: OOMKilled, exit code 0." in run.outcome["message"]
    assert "memoryOverhead" in run.outcome["advice"]
    world.assert_nothing_left(drivers=1)


@blocking
def test_executors_that_cannot_be_scheduled_end_the_job(world, task):
    run, driver = with_running_driver(world, task(queue_timeout_seconds=1))
    world.create(PODS, executor_pod(driver, 1, **NO_SUCH_NODE))
    eventually(world.pods.latest, lambda pods: "Unschedulable" in str(pods))
    run.resume()

    assert isinstance(run.error(), SparkInfrastructureError)
    assert (run.outcome["state"], run.outcome["cause"]) == ("timed_out", "executor_queue_timeout")
    assert "didn't match Pod's node affinity/selector" in run.outcome["message"]
    assert "Executors: 0 running, 1 unscheduled (Unschedulable: 0/1 nodes" in run.task.log
    world.assert_nothing_left(drivers=1)


@only_native
@deferred
def test_a_job_that_has_some_of_its_executors_is_left_alone(world, task):
    limits = {"queue_timeout_seconds": 0.01, "startup_timeout_seconds": 0.01}
    run, driver = with_running_driver(world, task(printing("quota"), **limits))
    world.run(scripted(world, driver).add(1, running()))
    world.create(PODS, executor_pod(driver, 2, **NO_SUCH_NODE))
    run.resume()

    run.until_logged("more are refused (exceeded quota")
    run.until_logged("1 running, 1 unscheduled")
    world.exit(driver, 0)

    assert run.result()["state"] == "succeeded"


@only_kubeflow
@deferred
def test_executors_that_a_quota_refuses_end_the_job_with_no_copy_of_the_log(world, task):
    run, _ = with_running_driver(world, task(printing("quota-json"), queue_timeout_seconds=1, get_logs=False))
    run.resume()

    assert (run.outcome["state"], run.outcome["cause"]) == ("timed_out", "executor_refused")
    assert "(exceeded quota: pods, requested: pods=1" in run.outcome["message"]
    assert "ResourceQuota" in run.outcome["advice"]
    world.assert_nothing_left(drivers=1)


@only_native
@blocking
def test_a_volume_that_the_executors_lack_is_found_in_their_events(world, task):
    run, driver = with_running_driver(world, task(startup_timeout_seconds=1))
    volume, mount = {"name": "keys", "secret": {"secretName": "keys"}}, {"name": "keys", "mountPath": "/keys"}
    pod = world.create(PODS, executor_pod(driver, 1, container={"volumeMounts": [mount]}, volumes=[volume]))
    eventually(lambda: world.run(list_events(world.client, Ref.to(PODS, pod))))
    run.resume()

    assert 'secret "keys" not found' in run.outcome["message"]
    assert (run.outcome["state"], run.outcome["cause"]) == ("failed", "executor_start_failed")


@only_native
@deferred
def test_the_log_of_the_first_executor_that_crashed_is_shown_and_quoted(world, task):
    run = task(printing("executor-crash", then=WAIT_FOR_CUE.replace("0 1 3", "11").replace("echo ", ": "))).start()
    driver = world.driver(holds=lambda pod: pod["status"]["phase"] == "Running")
    run.until_logged("is running")

    for number in (1, 2, 3):
        script = f"echo 'password=hunter2-hunter2'; echo no agent in executor {number}; exit 1"
        world.create(PODS, executor_pod(driver, number, container=shell(script)))
        run.until_logged("no agent in executor 1")
    eventually(world.pods.latest, lambda pods: sum(pod["status"]["phase"] == "Failed" for pod in pods) == 3)
    world.exit(driver, 11)

    assert run.outcome["cause"] == "executor_crashed"
    assert run.outcome["message"].endswith("executor's log: password=*** no agent in executor 1")
    assert "hunter2" not in run.task.log
    assert "no agent in executor 2" not in run.task.log


@only_kubeflow
@pytest.mark.parametrize("get_logs", [True, False])
@deferred
def test_a_driver_whose_main_has_thrown_is_stopped_although_its_executor_runs(world, task, get_logs):
    run, driver = with_running_driver(world, task(quietly("python-throws"), exit_timeout_seconds=1, get_logs=get_logs))
    world.run(scripted(world, driver).add(1, running()))
    run.resume()

    assert isinstance(run.error(), SparkJobError)
    assert (run.outcome["state"], run.outcome["cause"]) == ("failed", "exit_timeout")
    assert "lasting_thread.py:10. From its log: ValueError: expected 24 rows, not 1" in run.outcome["message"]
    assert "24 rows" not in str([each["metadata"] for each in world.applications.versions])


@only_native
@blocking
def test_a_driver_that_outlives_spark_is_only_warned_of_without_a_limit(world, task, monkeypatch):
    monkeypatch.setattr(stall_check, "WARNING_SECONDS", 0.1)
    run = task(printing("lasting-thread")).start()

    run.until_logged("Spark has stopped, but the driver is still running. It is left alone")
    world.exit(world.driver(), 0)

    assert run.result()["state"] == "succeeded"


@only_native
@deferred
def test_a_timeout_says_that_the_driver_had_outlived_spark(world, task):
    limit = timedelta(seconds=2)
    run = task(printing("lasting-thread"), execution_timeout=limit, get_logs=False).start(paused=True)
    world.running_driver()
    run.resume()

    assert isinstance(run.error(), AirflowTaskTimeout)
    assert "Spark has stopped, but the driver is still running." in run.outcome["message"]
    assert "exit_timeout_seconds" in run.outcome["advice"]
    assert "faster" not in str(run.error())
