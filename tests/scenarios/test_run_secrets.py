"""A SparkApplication is created before the Secrets that it owns, so its driver may be there before them."""

import pytest

from airflow_spark_lifecycle.kube.resources import dig
from tests.scenarios.jobs import AT_ONCE, Job
from tests.support.proxy import drop_reply, reset
from tests.support.scenes import end_the_worker_at, refuse
from tests.support.waiting import eventually

pytestmark = [pytest.mark.backends("kubeflow"), pytest.mark.modes("blocking")]


PIN = {"PIN": "declared-t0ken"}


def is_waiting_for_its_secret(pod):
    statuses = dig(pod, "status", "containerStatuses") or ()
    return any(dig(each, "state", "waiting", "reason") == "CreateContainerConfigError" for each in statuses)


def test_a_driver_waits_for_the_secret_that_a_retry_creates(world, proxy, task):
    job = task(Job('test "$PIN" = declared-t0ken'), secret_env=PIN, retries=1)
    end_the_worker_at(proxy, job, "secrets")
    world.driver(holds=is_waiting_for_its_secret)

    assert job.start().result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


def test_a_refused_secret_fails_the_task_and_leaves_nothing(world, proxy, task):
    refuse(proxy, "exceeded quota: secrets, with declared-t0ken", verb="create", resource="secrets")
    run = task(Job(AT_ONCE), secret_env=PIN).start()

    assert "The Secret was refused" in str(run.error())
    assert "declared-t0ken" not in str(run.error())
    assert run.outcome["cause"] == "quota_exceeded"
    eventually(world.leftovers, lambda left: not left)


def test_a_full_quota_does_not_cost_a_queued_job_that_has_its_secret(world, proxy, task):
    job = task(Job(AT_ONCE, pod={"schedulingGates": [{"name": "example.com/queue"}]}), secret_env=PIN, retries=1)
    first = job.start()
    driver = world.driver()
    eventually(first.has_submitted.is_set)
    first.kill("running")
    refuse(proxy, "exceeded quota: secrets", verb="create", resource="secrets")

    second = job.start()
    second.until_logged("can start only if an earlier try made its Secret")
    world.merge(driver, {"spec": {"schedulingGates": None}})

    assert second.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@pytest.mark.parametrize("resource", ["sparkapplications", "secrets"])
def test_a_create_that_lost_its_reply_and_filled_the_quota_is_no_refusal(world, proxy, task, resource):
    proxy.rule(drop_reply, verb="create", resource=resource)
    repeats = refuse(proxy, f"exceeded quota: {resource}", verb="create", resource=resource)
    run = task(Job('test "$PIN" = declared-t0ken'), secret_env=PIN).start()

    assert run.result()["state"] == "succeeded"
    assert repeats.hits
    world.assert_nothing_left(drivers=1)


def test_a_quota_that_refuses_the_application_after_an_outage_fails_the_task(world, proxy, task):
    proxy.rule(reset, verb="create", resource="sparkapplications")
    refuse(proxy, "exceeded quota: sparkapplications", verb="create", resource="sparkapplications")
    run = task(Job(AT_ONCE)).start()

    assert run.outcome["cause"] == "quota_exceeded"
    assert world.applications.versions == []
