"""What only the Stackable operator does."""

import pytest

from airflow_spark_lifecycle import SparkApplicationOperator, SparkInfrastructureError, SparkJobError
from airflow_spark_lifecycle.backends.stackable.backend import Stackable
from airflow_spark_lifecycle.kube.resources import JOBS, dig, finalizers_of, is_deleting, labels_of
from tests.scenarios.jobs import AT_ONCE, LASTING_SIDECAR, Job, stackable
from tests.support.tasks import Task, left_to_a_retry
from tests.support.waiting import eventually
from tests.support.world import driver_state

pytestmark = [pytest.mark.backends("stackable"), pytest.mark.modes("deferred")]

WAITING_SUBMIT_POD = {"spark.kubernetes.submission.waitAppCompletion": "true"}


@pytest.fixture
def start(world, deferrable):
    def start(job, conf=None, *, submit_pod=None, paused=False, **arguments):
        manifest = stackable.manifest(world, job)
        manifest["spec"]["sparkConf"].update(conf or {})
        manifest["spec"]["job"].update({"podOverrides": {"spec": submit_pod}} if submit_pod else {})
        arguments |= {"task_id": "job", "kubernetes_conn_id": world.connections["worker"], "deferrable": deferrable}
        return Task(world, lambda: SparkApplicationOperator(template_spec=manifest, **arguments)).start(paused=paused)

    return start


def submit_pods(world):
    return [pod for pod in world.pods.latest() if "batch.kubernetes.io/job-name" in labels_of(pod)]


def test_the_exit_code_outlives_the_operators_deletion_of_the_driver(world, start):
    run = start(Job("exit 3"), paused=True)
    world.driver(holds=is_deleting)
    run.resume()

    assert isinstance(run.error(), SparkJobError)
    assert (run.outcome["cause"], run.outcome["exit_code"]) == ("driver_failed", 3)
    world.assert_nothing_left(drivers=1)


def test_a_failed_submit_job_fails_the_task_with_its_log(world, start):
    run = start(Job(), {"spark.kubernetes.authenticate.driver.serviceAccountName": "nobody"})

    assert isinstance(run.error(), SparkInfrastructureError)
    assert run.outcome["cause"] == "submission_failed"
    assert 'serviceaccount "nobody" not found' in run.task.log
    assert stackable.state(world.application()) == "Unknown"
    world.assert_nothing_left(drivers=0)


def test_deleting_the_application_stops_the_driver_while_airflow_is_down(world, start):
    run = start(Job())
    world.running_driver()
    world.driver(holds=lambda pod: dig(pod, "metadata", "ownerReferences"))
    run.kill("deferred")  # The triggerer goes away, and nobody has asked for the job to stop.
    assert "running" in driver_state(world.reread(world.driver()))

    world.delete(world.application())

    assert driver_state(world.ended_driver())["terminated"]["exitCode"] == 143
    assert world.run(world.client.get(JOBS, world.namespace, world.application()["metadata"]["name"])) is None


def test_a_second_driver_from_a_retried_submit_job_is_stopped(world, start):
    run = start(Job(restarts=1), WAITING_SUBMIT_POD)
    world.running_driver(1)
    world.delete(submit_pods(world)[0])
    first, second = world.driver(1), world.driver(2)
    eventually(lambda: [pod for pod in (first, second) if world.reread(pod) is None])
    (survivor,) = [pod for pod in (first, second) if world.reread(pod)]
    world.exit(survivor, 0)

    result = run.result()

    assert (result["state"], result["driver_pod"]) == ("succeeded", survivor["metadata"]["name"])
    assert "has two live drivers" in run.task.log
    eventually(world.leftovers, lambda left: not left)
    assert len(world.drivers()) == 2


def test_the_submit_pod_does_not_wait_for_the_driver(world, start):
    """So it can't be evicted in the middle of the job, and replaced by one that submits again."""
    run = start(Job(restarts=1), delete_on_termination=False)
    driver = world.running_driver()
    eventually(lambda: [pod["status"]["phase"] for pod in submit_pods(world)], lambda phases: phases == ["Succeeded"])
    world.exit(driver, 0)

    assert run.result()["state"] == "succeeded"
    kept = world.reread(world.application())
    assert (stackable.state(kept), finalizers_of(kept), is_deleting(kept)) == ("Succeeded", [], False)


def test_keeping_the_application_leaves_no_job_that_could_submit_again(world, start):
    sidecar = {"name": "a-sidecar", "image": world.tier.shell_image, "command": ["sh", "-c", LASTING_SIDECAR]}
    run = start(Job(AT_ONCE, restarts=1), submit_pod={"containers": [sidecar]}, delete_on_termination=False)

    assert run.result()["state"] == "succeeded"
    assert not is_deleting(world.reread(world.application()))
    assert world.run(world.client.get(JOBS, world.namespace, run.outcome["application_name"])) is None


def test_a_generated_name_is_short_enough_for_26_7(world, task):
    outcome = task(Job(AT_ONCE), name=world.name + "x" * 60).start().result()

    assert len(outcome["application_name"]) == 40


def test_a_retry_adopts_a_job_that_an_earlier_release_gave_a_longer_name(world, monkeypatch):
    manifest = stackable.manifest(world, Job())
    # Under so long a name the driver would get a random one, which the world doesn't watch.
    manifest["spec"]["sparkConf"]["spark.kubernetes.driver.pod.name"] = f"{world.name}-driver"
    arguments = {"name": world.name + "x" * 60, "kubernetes_conn_id": world.connections["worker"]}
    job = Task(world, lambda: SparkApplicationOperator(task_id="job", template_spec=manifest, **arguments), retries=1)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Stackable, "name_limit", 43)
        left_to_a_retry(job)
    retry = job.start()
    retry.until_logged("Adopted")
    world.exit(world.running_driver(), 0)

    assert len(retry.result()["application_name"]) == 43
    assert len(world.applications.latest()) == 1
    world.assert_nothing_left(drivers=1)
