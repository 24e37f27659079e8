"""Whole tasks, through a faulty way to the real API server."""

import pytest

from airflow_spark_lifecycle.lifecycle import monitor
from tests.scenarios.jobs import AT_ONCE, Job, native
from tests.support.proxy import FaultProxy, answer, drop_reply

pytestmark = [pytest.mark.tiers("sandbox"), pytest.mark.modes("blocking")]


@pytest.fixture
def proxy(world):
    with FaultProxy(native.kubeconfig_of(world, "worker"), world.namespace) as proxy:
        world.connections["worker"] = world.connection("proxied", proxy.kubeconfig)
        yield proxy


@pytest.mark.needs("operator")
def test_every_kind_of_write_commits_and_loses_its_reply(world, proxy, task):
    rules = [proxy.rule(drop_reply, verb=verb, resource="sparkapplications") for verb in ("create", "patch", "delete")]

    assert task(Job(AT_ONCE)).start().result()["state"] == "succeeded"
    assert [rule.hits for rule in rules] == [1, 1, 1]
    assert len(world.applications.latest()) == 1
    world.assert_nothing_left(drivers=1)


@pytest.mark.backends("kubeflow")
def test_a_wait_outlasts_refused_credentials_on_its_last_try(world, proxy, task, monkeypatch):
    monkeypatch.setattr(monitor, "_REFUSAL_PAUSE_SECONDS", 0.1)
    run = task().start()
    driver = world.running_driver()
    run.until_logged("is running")
    refusal = proxy.rule(answer(401), times=None)
    world.exit(driver, 3)
    run.until_logged("the credentials are refused")
    refusal.lift()

    assert run.error().outcome["exit_code"] == 3
    world.assert_nothing_left(drivers=1)
