"""Whole tasks on their last try, through a gateway or an identity provider that has an outage."""

import contextlib
import os
import threading

import pytest

from airflow_spark_lifecycle import SparkApplicationSensor
from airflow_spark_lifecycle.kube import watch
from airflow_spark_lifecycle.kube.client import Client
from tests.scenarios.jobs import native
from tests.support.gateway import (
    ANSWERS,
    OUTAGES,
    ExecPlugin,
    give_up_on_unproven_credentials_at_once,
    shorten_loads,
    shorten_pauses,
)
from tests.support.proxy import FaultProxy, answer, before, reset
from tests.support.scenes import end_drivers, failing_as
from tests.support.tasks import Task, left_to_a_retry
from tests.support.waiting import PATIENCE_SECONDS, eventually

pytestmark = [pytest.mark.tiers("sandbox"), pytest.mark.backends("kubeflow")]

_IN_EVERY_RUN = ("404-status", "plugin-fails")
EACH_OUTAGE = [pytest.param(name, marks=() if name in _IN_EVERY_RUN else pytest.mark.slow) for name in OUTAGES]


class Gateway:
    def __init__(self, proxy):
        self.proxy, self.plugin = proxy, ExecPlugin(proxy)

    @contextlib.contextmanager
    def outage(self, name, run):
        """It lasts for the block, and then for more tries than any refusal gets, unless the task ends."""
        with OUTAGES[name](self.proxy, self.plugin):
            self.proxy.disconnect()
            yield
            enough = self._tries() + (2 if name == "plugin-hangs" else 20)
            eventually(lambda: run.is_over or self._tries() >= enough)
            assert not run.is_over

    def _tries(self):
        return max(len(self.proxy.requests), self.proxy.handshakes) + self.plugin.runs


@pytest.fixture
def gateway(world, monkeypatch):
    shorten_pauses(monkeypatch)
    give_up_on_unproven_credentials_at_once(monkeypatch)
    monkeypatch.setattr(watch, "_HEALTHY_SECONDS", 0.2)
    with FaultProxy(native.kubeconfig_of(world, "worker"), world.namespace) as proxy:
        gateway = Gateway(proxy)
        world.connections["worker"] = world.connections["triggerer"] = world.connection("gw", gateway.plugin.kubeconfig)
        yield gateway


@pytest.mark.parametrize("outage", EACH_OUTAGE)
def test_a_job_that_ends_during_one_outage_and_is_cleaned_up_during_another_is_green(
    world, gateway, task, monkeypatch, outage
):
    job, is_cleaning_up, may_clean_up = task(), threading.Event(), threading.Event()

    def hold_clean_up(*_):
        is_cleaning_up.set()
        may_clean_up.wait(PATIENCE_SECONDS)

    run = job.start()
    # A resumed task has a new worker, which meets the outage before it has any credentials.
    run.before_resuming = hold_clean_up
    gateway.proxy.rule(before(hold_clean_up, then=reset), verb="delete")
    driver = world.running_driver()
    run.until_logged("is running")
    if outage == "plugin-hangs":
        shorten_loads(monkeypatch)

    with gateway.outage(outage, run):
        eventually(lambda: run.is_over or "Still waiting through an outage" in job.log)
        world.exit(driver, 0)
        world.ended_driver()
    assert is_cleaning_up.wait(PATIENCE_SECONDS)
    with gateway.outage(outage, run):
        may_clean_up.set()

    assert run.result()["state"] == "succeeded"
    assert "The triggerer could not wait" not in job.log
    assert "short-lived" not in job.log
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("deferred")
def test_a_wait_that_begins_while_the_plugin_fails_goes_to_the_worker_which_outlasts_it(world, gateway, task):
    job = task()
    run = job.start(paused=True)
    driver = world.running_driver()
    assert run.has_submitted.wait(PATIENCE_SECONDS)

    with gateway.outage("plugin-fails", run):
        run.resume()
        run.until_logged("so this worker does. Unauthorized: the request had no credentials")
    run.until_logged("The API server answers again.")
    world.exit(driver, 0)

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("blocking")
def test_a_token_that_is_wrong_from_the_start_fails_the_task_by_name(world, gateway, task):
    gateway.proxy.accepts = lambda token: False
    assert "Unauthorized (HTTP 401)" in str(task().start().error())
    assert world.applications.versions == []


@pytest.mark.modes("blocking")
@pytest.mark.parametrize("begins", ["before the poke", "during the poke"])
def test_a_rescheduled_sensor_pokes_again_after_an_outage(world, gateway, task, monkeypatch, begins):
    name = task(wait_for_completion=False).start().result()["metadata"]["name"]
    arguments = {"application_name": name, "kubernetes_conn_id": world.connections["worker"], "mode": "reschedule"}
    sensor, driver = Task(world, lambda: SparkApplicationSensor(task_id="sensor", **arguments)), world.running_driver()

    # The second read of the application is the first after the sensor has taken charge of it.
    skip = int(begins == "during the poke")
    outage = gateway.proxy.rule(ANSWERS["404-text"], verb="get", resource="sparkapplications", skip=skip, times=None)
    monkeypatch.setattr(Client.__init__, "__defaults__", (0,))
    assert type(sensor.start().error()).__name__ == "AirflowRescheduleException"
    assert "Still waiting through an outage" in sensor.log
    outage.lift()

    world.exit(driver, 0)
    world.ended_driver()
    assert sensor.start().result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("blocking")
def test_a_last_try_that_begins_while_the_plugin_fails_adopts_the_job(world, gateway, task):
    job = task(retries=1)
    left_to_a_retry(job)
    driver = world.running_driver()

    with OUTAGES["plugin-fails"](gateway.proxy, gateway.plugin):
        enough, run = len(gateway.proxy.requests) + 20, job.start()
        eventually(lambda: run.is_over or len(gateway.proxy.requests) >= enough)
        assert not run.is_over
    world.exit(driver, 0)

    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("deferred")
def test_a_resumed_task_outlasts_a_secrets_backend_that_has_lost_its_connection(world, gateway, task):
    job, variable = task(), f"AIRFLOW_CONN_{world.connections['worker'].upper()}"
    run = job.start(paused=True)
    driver = world.running_driver()
    assert run.has_submitted.wait(PATIENCE_SECONDS)

    # Airflow logs a secrets backend's error, and then says that the connection isn't defined.
    connection = os.environ.pop(variable)
    try:
        run.resume()
        eventually(lambda: run.is_over or "Still waiting through an outage" in job.log)
    finally:
        os.environ[variable] = connection
    world.exit(driver, 0)

    assert run.result()["state"] == "succeeded"
    assert "isn't defined" in job.log
    world.assert_nothing_left(drivers=1)


@pytest.mark.modes("blocking")
def test_a_relaunch_outlasts_an_outage_of_the_log_and_of_the_credentials(world, gateway, task):
    run = task(failing_as("driver-heap"), max_pod_memory="4g", get_logs=False).start()
    world.running_driver()
    bad_gateway = gateway.proxy.rule(answer(502), resource="pods/log", times=3)
    # A submission begins by checking its permissions.
    refused = gateway.proxy.rule(answer(401), when=lambda seen: seen.is_review and bad_gateway.hits == 3, times=40)

    end_drivers(world, 1)
    eventually(lambda: run.is_over or len(world.drivers()) == 2)
    assert not run.is_over
    end_drivers(world, 0, first=2)

    assert (run.result()["launches"], refused.hits) == (2, 40)
    world.assert_nothing_left(drivers=2)
