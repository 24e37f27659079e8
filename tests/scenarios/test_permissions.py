"""A missing permission is found before it can do harm."""

import pytest

from airflow_spark_lifecycle.kube.api_errors import Forbidden
from tests.scenarios.jobs import AT_ONCE, Job
from tests.support.scenes import account_without

pytestmark = pytest.mark.tiers("sandbox")


@pytest.mark.modes("blocking")
@pytest.mark.backends("kubeflow")
@pytest.mark.parametrize(
    ("verb", "resource"),
    [("patch", "pods"), ("delete", "pods"), ("patch", "sparkapplications"), ("get", "pods/log"), ("list", "events")],
)
def test_a_missing_verb_is_named_before_anything_is_created(world, task, verb, resource):
    error = task(kubernetes_conn_id=account_without(world, "worker", verb, resource)).start().error()

    assert isinstance(error, Forbidden)
    assert f"{world.namespace}: {verb} {resource}" in str(error)
    assert world.leftovers() == []
    assert world.applications.versions == []


@pytest.mark.modes("blocking")
@pytest.mark.backends("kubeflow")
def test_only_a_manifest_with_a_secret_needs_to_create_one(world, task):
    account = account_without(world, "worker", "create", "secrets")

    error = task(kubernetes_conn_id=account, secret_env={"PIN": "1234"}).start().error()

    assert f"{world.namespace}: create secrets" in str(error)
    assert world.applications.versions == []
    assert task(Job(AT_ONCE), kubernetes_conn_id=account).start().result()["state"] == "succeeded"


@pytest.mark.modes("deferred")
@pytest.mark.backends("kubeflow")
@pytest.mark.parametrize("verb", ["watch", "patch"])
def test_a_triggerer_without_permission_costs_no_job(world, task, verb):
    job = task(Job(AT_ONCE))
    job.triggerer_connection = account_without(world, "triggerer", verb, "pods")

    assert job.start().result()["state"] == "succeeded"
    assert (
        f"so this worker does. MissingPermissions: Missing permissions in namespace {world.namespace}: {verb}"
        in job.log
    )
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("deferred")
@pytest.mark.backends("kubeflow")
def test_a_triggerer_without_the_connection_costs_no_job(world, task):
    job = task(Job(AT_ONCE))
    job.triggerer_connection = "no_such_connection"

    assert job.start().result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)
