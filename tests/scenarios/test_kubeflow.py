"""What only the Kubeflow operator does."""

import json
from datetime import timedelta

import pytest

from airflow_spark_lifecycle import ManifestError, SparkApplicationOperator, SparkInfrastructureError
from airflow_spark_lifecycle.kube.resources import dig, finalizers_of, is_deleting
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.sandbox.merge import merge
from tests.scenarios.jobs import AT_ONCE, FAULT_PREFIX, Job, kubeflow
from tests.support import tiers
from tests.support.sandbox import pruning_sandbox
from tests.support.tasks import Task
from tests.support.waiting import PATIENCE_SECONDS, eventually
from tests.support.world import World

pytestmark = pytest.mark.backends("kubeflow")
on_stand_ins = pytest.mark.tiers("sandbox", "node")


def in_state(state):
    return lambda application: kubeflow.state(application) == state


def task_of(world, manifest, deferrable=False, **arguments):
    arguments = {"task_id": "job", "kubernetes_conn_id": world.connections["worker"], **arguments}
    return Task(world, lambda: SparkApplicationOperator(template_spec=manifest, deferrable=deferrable, **arguments))


@on_stand_ins
def test_without_the_finalizer_the_controller_loses_the_driver(world, task):
    run = task(Job(faults={"lag-seconds": 3}), hold_driver=False).start(paused=True)
    driver = world.running_driver()
    world.application(in_state("RUNNING"))
    world.exit(driver, 0)
    world.delete(world.ended_driver())
    failed = world.application(in_state("FAILED"))
    run.resume()

    assert "driver pod not found" in failed["status"]["applicationState"]["errorMessage"]
    assert isinstance(run.error(), SparkInfrastructureError)
    assert (run.outcome["state"], run.outcome["cause"]) == ("lost", "driver_not_found")
    assert not any(map(finalizers_of, world.pods.versions + world.applications.versions))
    world.assert_nothing_left(drivers=1)


@on_stand_ins
def test_first_submission_fails(world, task):
    run = task(Job(AT_ONCE, restarts=1, faults={"fail-submissions": 1})).start()

    assert run.result()["state"] == "succeeded"
    log = str(run.task.log)
    assert log.index("is SUBMISSION_FAILED") < log.index("ended: succeeded")
    world.assert_nothing_left(drivers=1)


@on_stand_ins
def test_every_submission_fails(world, task):
    run = task(Job(faults={"fail-submissions": 9})).start()

    assert isinstance(run.error(), SparkInfrastructureError)
    assert run.outcome["cause"] == "submission_failed"
    assert run.outcome["termination_time"]
    world.assert_nothing_left(drivers=0)


@on_stand_ins
def test_quick_driver_during_a_slow_submission_is_not_submitted_twice(world, task):
    run = task(Job(AT_ONCE, faults={"submit-seconds": 5})).start()

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)
    assert not any(map(in_state("SUBMISSION_FAILED"), world.applications.versions))


@on_stand_ins
@pytest.mark.modes("blocking")
def test_application_that_fails_beside_its_own_driver(world, task):
    run = task(Job(faults={"submit-seconds": 6})).start()
    driver = world.driver()
    world.annotate(world.application(), {"edited": "while it submits"})
    world.application(in_state("FAILED"))
    world.running_driver()
    world.exit(driver, 0)

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@on_stand_ins
@pytest.mark.modes("blocking")
def test_kill_during_a_submission_catches_the_driver_that_is_born_late(world, task):
    run = task(Job(faults={"submit-seconds": 6})).start()
    run.until_logged("Submitted")
    run.kill("failed")

    eventually(world.leftovers, lambda left: not left)
    assert world.pods.most_running <= 1


@on_stand_ins
@pytest.mark.modes("deferred")
def test_two_triggers_tell_the_same_of_a_timeout_during_a_submission(world, task):
    run = task(Job(faults={"paused": "true"}), execution_timeout=timedelta(seconds=1)).start(paused=True)
    assert run.has_submitted.wait(PATIENCE_SECONDS)
    world.run(anext(run.new_trigger().run()))
    assert is_deleting(world.reread(world.application()))
    run.resume()

    assert (run.outcome["state"], run.outcome["cause"]) == ("timed_out", "execution_timeout")
    world.assert_nothing_left(drivers=0)


def test_suspend_and_resume(world, task):
    run = task(Job(on_sigterm=0)).start()
    world.running_driver(1)
    world.merge(world.application(in_state("RUNNING")), {"spec": {"suspend": True}})
    world.application(in_state("SUSPENDED"))
    eventually(lambda: world.reread(world.driver(1)) is None)
    world.merge(world.application(), {"spec": {"suspend": False}})
    world.exit(world.running_driver(2), 0)

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=2)


@pytest.mark.modes("deferred")
def test_suspension_counts_as_queueing_and_not_as_starting(world, deferrable):
    manifest = kubeflow.manifest(world, Job())
    manifest["spec"]["suspend"] = True
    run = task_of(world, manifest, deferrable, startup_timeout_seconds=1, queue_timeout_seconds=4).start()

    assert "stayed suspended for 4 s" in str(run.error())
    assert (run.outcome["state"], run.outcome["cause"]) == ("timed_out", "queue_timeout")
    world.assert_nothing_left(drivers=0)


@on_stand_ins
@pytest.mark.modes("deferred")
def test_a_state_that_we_do_not_know_is_waited_out(world, task):
    run = task(Job(AT_ONCE, faults={"paused": "true"})).start()
    status = {"applicationState": {"state": "QUEUED_BY_A_FORK"}, "driverInfo": {}}
    world.run(merge(world.client, world._ref(world.application()), {"status": status}, "status"))
    run.until_logged("is QUEUED_BY_A_FORK")
    status["applicationState"]["state"] = ""
    world.run(merge(world.client, world._ref(world.application()), {"status": status}, "status"))
    world.annotate(world.application(), {FAULT_PREFIX + "paused": None})

    assert run.result()["state"] == "succeeded"


def test_a_restart_policy_that_never_ends_is_refused(world):
    manifest = kubeflow.manifest(world, Job())
    manifest["spec"]["restartPolicy"] = {"type": "Always"}

    with pytest.raises(ManifestError, match="would never end"):
        task_of(world, manifest).start().result()
    assert world.leftovers() == []


@pytest.fixture(scope="module")
def old_crd(own_sandbox):
    with pruning_sandbox() as running:
        yield tiers.of_sandbox(running)


@pytest.fixture
def old_world(old_crd):
    world = World(old_crd, kubeflow)
    yield world
    world.close()


@pytest.mark.tiers("sandbox")
@pytest.mark.xdist_group("old CRD")
class TestCrdThatPrunesTheTemplate:
    def test_the_pod_is_patched_instead(self, old_world, deferrable):
        manifest = kubeflow.manifest(old_world, Job(faults={"lag-seconds": 2}))
        del manifest["spec"]["driver"]["template"]
        # With no template the driver is real Spark, which prints its version and exits 0.
        manifest["spec"]["mainApplicationFile"] = "--version"
        run = task_of(old_world, manifest, deferrable).start()
        old_world.driver(holds=lambda pod: metadata_keys.DRIVER_FINALIZER in finalizers_of(pod))
        old_world.delete(old_world.ended_driver())

        assert run.result()["state"] == "succeeded"
        assert dig(old_world.applications.versions[0], "spec", "driver", "template") is None
        assert finalizers_of(old_world.pods.versions[0]) == []
        old_world.assert_nothing_left(drivers=1)
        assert any(map(kubeflow.says_completed, old_world.applications.versions))

    def test_a_kind_that_the_cluster_lacks_is_named(self, old_world):
        manifest = {"apiVersion": "spark.apache.org/v1", "kind": "SparkApplication", "spec": {"pyFiles": "job.py"}}
        run = task_of(old_world, manifest).start()

        assert "no CRD for SparkApplication in spark.apache.org/v1" in str(run.error())
        assert run.outcome["cause"] == "no_crd"

    def test_a_misspelt_field_is_reported_by_its_path(self, old_world):
        manifest = kubeflow.manifest(old_world, Job())
        del manifest["spec"]["driver"]["template"]
        manifest["spec"]["driver"]["memmory"] = "1g"

        with pytest.raises(ManifestError, match=r"know: spec\.driver\.memmory\. "):
            task_of(old_world, manifest).start().result()
        assert old_world.leftovers() == []

        lenient = task_of(old_world, manifest, allow_unknown_fields=True, wait_for_completion=False)
        lenient.start().result()
        assert "spec.driver.memmory" in lenient.log


@pytest.mark.modes("deferred")
def test_a_template_file_beside_the_dag_holds_the_driver_from_the_start(world, deferrable, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A task with no DAG starts from there.
    (tmp_path / "driver.json").write_text(json.dumps(Job().pod_template(world, "main")))
    manifest = kubeflow.manifest(world, Job())
    del manifest["spec"]["driver"]["template"]
    manifest["spec"]["sparkConf"] = {"spark.kubernetes.driver.podTemplateFile": str(tmp_path / "driver.json")}
    run = task_of(world, manifest, deferrable).start(paused=True)
    driver = world.driver(holds=lambda pod: pod["status"]["phase"] == "Running")
    assert metadata_keys.DRIVER_FINALIZER in finalizers_of(driver)
    world.exit(driver, 0)
    world.delete(world.ended_driver())
    run.resume()

    assert run.result()["exit_code"] == 0
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("deferred")
def test_our_pod_template_never_overrides_the_users_file(world, deferrable, tmp_path, tier):
    if not tier.has_stand_in_operators:
        pytest.skip("a real operator can't read a file on this machine")
    file = tmp_path / "driver.json"
    file.write_text(json.dumps(Job().pod_template(world, "spark-kubernetes-driver")))
    manifest = kubeflow.manifest(world, Job())
    del manifest["spec"]["driver"]["template"]
    manifest["spec"]["sparkConf"] = {"spark.kubernetes.driver.podTemplateFile": str(file)}
    run = task_of(world, manifest, deferrable).start()
    world.running_driver()
    world.exit(world.driver(holds=lambda pod: metadata_keys.DRIVER_FINALIZER in finalizers_of(pod)), 0)

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)
