"""A vendor's build of a Spark operator, under an API group of its own, on the sandbox."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from airflow import DAG

from airflow_spark_lifecycle import (
    ManifestError,
    SparkApplicationOperator,
    SparkApplicationSensor,
    SparkJobError,
    SparkSweepOperator,
)
from airflow_spark_lifecycle.backends.registry import backend_of
from airflow_spark_lifecycle.kube.resources import finalizers_of, is_deleting
from airflow_spark_lifecycle.model import metadata_keys
from tests.cli.conftest import cli
from tests.migration import vendor
from tests.scenarios.jobs import AT_ONCE, Job, apache, kubeflow, stackable
from tests.support import tasks, tiers
from tests.support.offline import manifest, sent
from tests.support.scenes import failing_to_prepare
from tests.support.tasks import Task, left_to_a_retry
from tests.support.world import World

__all__ = ["cli"]

SETTING = "AIRFLOW__SPARK_LIFECYCLE__API_GROUPS"
COMMAND = Path(sys.executable).with_name("spark-lifecycle")
# The application has no pod yet.
UNSTARTED = Job(faults={"paused": "true"})

TRIGGERER = """
import asyncio, json, sys
from airflow_spark_lifecycle import SparkApplicationTrigger

async def fire():
    trigger = SparkApplicationTrigger(**json.loads(sys.argv[1]))
    try:
        return (await anext(trigger.run())).payload
    finally:
        await trigger.cleanup()

with open(sys.argv[2], "w") as file:
    json.dump(asyncio.run(fire()), file)
"""


# In one worker, so that the CRDs are installed and the stand-ins started once.
pytestmark = pytest.mark.xdist_group("vendor")


@pytest.fixture(scope="module")
def vendors(stand_ins, tmp_path_factory):
    with vendor.running(stand_ins, tmp_path_factory.mktemp("vendor")) as tier:
        yield tier


@pytest.fixture
def world_on(monkeypatch):
    tasks.stand_in_for_airflow(monkeypatch)
    worlds = []

    def make(tier, jobs=kubeflow, *, as_vendor=None):
        worlds.append(World(tier, (as_vendor or tier.vendor).jobs(jobs)))
        return worlds[-1]

    yield make
    for each in worlds:
        for task in each.tasks:
            print(f"--- {task.task_id}\n{task.log}")
        each.close()


@pytest.fixture
def world(world_on, vendors):
    return world_on(vendors)


def task_in(world, job=None, *, retries=0, **arguments):
    arguments = {"task_id": "job", "kubernetes_conn_id": world.connections["worker"], **arguments}
    return Task(world, lambda: world.jobs.operator(world, job or Job(), **arguments), retries=retries)


def sensor_in(world, name, **arguments):
    arguments = {"kubernetes_conn_id": world.connections["worker"], "api_group": world.resource.group, **arguments}
    return Task(world, lambda: SparkApplicationSensor(task_id="sensor", application_name=name, **arguments))


@pytest.mark.parametrize(
    "jobs",
    [kubeflow, *(pytest.param(each, marks=pytest.mark.slow) for each in (apache, stackable))],
    ids=["kubeflow", "apache", "stackable"],
)
def test_a_retry_adopts_the_job_and_reports_its_true_result(world_on, vendors, jobs):
    world = world_on(vendors, jobs)
    job = task_in(world, retries=1, deferrable=True)
    left_to_a_retry(job)
    driver = world.running_driver()

    retry = job.start()
    retry.until_logged("Adopted")
    world.exit(driver, 3)

    assert isinstance(retry.error(), SparkJobError)
    assert retry.outcome["exit_code"] == 3
    assert "driver exits with 3" in job.log
    assert metadata_keys.DRIVER_FINALIZER in finalizers_of(driver)
    world.assert_nothing_left(drivers=1)


@pytest.mark.slow
def test_a_build_that_keeps_kubeflows_pod_labels(world_on, stand_ins, tmp_path):
    with vendor.running(stand_ins, tmp_path, renames_labels=False) as tier:
        world = world_on(tier)
        run = task_in(world, Job(restarts=1)).start()
        world.exit(world.running_driver(), 3)
        world.exit(world.running_driver(2), 0)

        assert run.result()["exit_code"] == 0
        world.assert_nothing_left(drivers=2)

        world.create(world.resource, world.jobs.manifest(world, Job()))
        driver = world.running_driver(3)
        watching = sensor_in(world, world.name).start()
        watching.until_logged("RUNNING")
        world.exit(driver, 0)
        assert watching.result()["state"] == "succeeded"


@pytest.mark.slow
def test_a_triggerer_that_has_never_heard_of_the_group(world, tmp_path):
    run = task_in(world, Job(AT_ONCE), deferrable=True).start(paused=True)
    assert run.has_submitted.wait(60)
    arguments = json.dumps(run.new_trigger().serialize()[1])

    subprocess.run([sys.executable, "-c", TRIGGERER, arguments, tmp_path / "event"], check=True, timeout=180)
    run.event = json.loads((tmp_path / "event").read_text())
    run.resume()

    assert run.event["status"] == "success"
    assert run.result()["apiVersion"] == world.jobs.API_VERSION
    world.assert_nothing_left(drivers=1)


def test_a_sensor_takes_over_by_api_group(world):
    name = task_in(world, Job(AT_ONCE), wait_for_completion=False).start().result()["metadata"]["name"]

    assert sensor_in(world, name).start().result()["exit_code"] == 0
    world.assert_nothing_left(drivers=1)


@pytest.mark.parametrize("found_by", ["its pod", pytest.param("the setting", marks=pytest.mark.slow)])
def test_the_last_try_stops_the_job_without_its_manifest(world, monkeypatch, found_by):
    job = task_in(world, Job() if found_by == "its pod" else UNSTARTED, retries=1)
    first = job.start()
    if found_by == "its pod":
        world.running_driver()
    else:
        monkeypatch.setenv(SETTING, world.resource.group)
    first.until_logged("Submitted")
    first.kill("running")
    job.store.clear()  # As if the try had died before it saved its submission.

    assert isinstance(failing_to_prepare(job, ManifestError("The manifest has moved.")).error(), ManifestError)
    world.assert_nothing_left(drivers=int(found_by == "its pod"))


def test_the_shipped_roles_lack_the_group_and_both_the_task_and_check_say_so(world_on, vendors, stand_ins, cli):
    world = world_on(tiers.of_sandbox(stand_ins), as_vendor=vendors.vendor)
    worker, group = f"{world.namespace}/worker", world.resource.group

    error = task_in(world).start().error()
    options = ("--api-group", group, "--api-group", "sparkoperator.misspelt.example", "--worker", worker, "--json")
    checks = cli("check", "-n", world.namespace, *options, kubeconfig=stand_ins.kubeconfig).json["checks"]

    assert f"create sparkapplications.{group}" in str(error)
    assert world.leftovers() == []
    failed = {each["check"]: each for each in checks if each["status"] == "failed"}
    assert f"create sparkapplications.{group}" in failed[f"worker {worker}"]["missing"]
    assert "sparkoperator.misspelt.example" in failed["CRDs"]["detail"]


def test_ls_and_the_sweeper_are_told_of_the_group(world, cli, monkeypatch):
    task_in(world, UNSTARTED, wait_for_completion=False).start().result()
    world.delete(application := world.application())
    scope = ("-n", world.namespace, "--json")
    told = (*scope, "--api-group", world.resource.group)

    assert cli("ls", *scope, kubeconfig=world.tier.kubeconfig).json == []
    assert [each["api_version"] for each in cli("ls", *told).json] == [world.jobs.API_VERSION]
    assert cli("sweep", *told, "--dry-run", "--retention=0").json["actions"]
    assert world.reread(application)

    monkeypatch.setenv(SETTING, f"spark.absent.example/v1, {world.resource.group}")
    assert len(cli("ls", *scope).json) == 1
    with DAG("sweeper"):
        sweeper = SparkSweepOperator(task_id="sweep", kubernetes_conn_id=world.connection("all", world.tier.kubeconfig))
    assert sweeper.execute({})["examined"] == 1

    command = [COMMAND, "sweep", *told, "--watch", "--retention=0"]
    with subprocess.Popen(command, env={**os.environ, SETTING: ""}) as watching:
        try:
            world.assert_nothing_left(drivers=0)
        finally:
            watching.terminate()


def test_a_sweeper_that_was_not_told_takes_no_driver_for_an_orphan(world, cli):
    task_in(world, wait_for_completion=False).start().result()
    driver, scope = world.running_driver(), ("-n", world.namespace, "--json")

    swept = cli("sweep", *scope, "--retention=0", kubeconfig=world.tier.kubeconfig).json

    assert (swept["examined"], swept["actions"]) == (1, [])
    assert not is_deleting(world.reread(driver))
    assert [(each["api_version"], each["task"]["task_id"]) for each in cli("ls", *scope).json] == [
        (world.jobs.API_VERSION, "job")
    ]


def test_a_pod_shows_its_group_by_our_label_or_else_by_its_owner():
    api_version = "sparkoperator.vendor.example/v1beta2"
    spec = sent(SparkApplicationOperator(task_id="job", template_spec=manifest(api_version))).spec
    kubeflows = {"sparkoperator.k8s.io/app-name": "report"}
    ours = [{"labels": {**spec[role]["labels"], **kubeflows}} for role in ("driver", "executor")]
    owned = {"labels": kubeflows, "ownerReferences": [{"kind": "SparkApplication", "apiVersion": api_version}]}

    assert {backend_of({"metadata": each}).resource.api_version for each in (*ours, owned)} == {api_version}


@pytest.mark.parametrize(
    "api_version", ["sparkoperator.vendor.example/v1", "spark.apache.org/v1beta2", "v1beta2", "a/b/v1beta2"]
)
def test_a_group_that_does_not_show_what_it_is_built_from_is_refused(api_version):
    with pytest.raises(ManifestError, match=r"apiVersion: .*a vendor's"):
        sent(SparkApplicationOperator(task_id="job", template_spec=manifest(api_version)))


def test_a_group_that_makes_no_sense_is_refused_by_the_command(cli):
    assert "Unknown apiVersion" in cli("ls", "--api-group", "../pods").error_line
