"""Break the product on purpose: the simulation has to notice."""

import uuid
from dataclasses import replace

import pytest

from airflow_spark_lifecycle.backends import kubeflow
from airflow_spark_lifecycle.kube import patches
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.transport import Request
from airflow_spark_lifecycle.lifecycle import ending, submit
from airflow_spark_lifecycle.lifecycle.job import Job
from airflow_spark_lifecycle.model import attempts, chores, sweep
from airflow_spark_lifecycle.model.application import Application
from airflow_spark_lifecycle.tasks import results
from airflow_spark_lifecycle.triggers import spark_application as trigger
from tests.simulation.scenario import Behaviour, Fault, Scenario
from tests.simulation.world import simulate

_SEEDS = range(8)
_LONG = (Behaviour(seconds=200),)


def assert_noticed(monkeypatch, scenario, sabotage, expected):
    def violations():
        histories = (simulate(seed, scenario=scenario) for seed in _SEEDS)
        return (f"{each.guarantee}: {each.text}" for history in histories for each in history.violations)

    assert not list(violations())
    monkeypatch.setattr(*sabotage)
    assert any(expected in each for each in violations())


def test_releasing_a_driver_before_the_operator_has_seen_it_end(monkeypatch):
    def release_at_once(situation, *_, **__):
        return (chores.Release(each.uid, each) for each in situation.drivers if each.ended and each.held)

    faults = (
        Fault("stall operator", "driver exited"),
        Fault("delete driver", "driver exited", delay=1.5),
        Fault("kill worker", "driver exited", delay=2),
    )
    scenario = Scenario("kubeflow", faults=faults, retries=1, restarts=True)
    assert_noticed(monkeypatch, scenario, (chores, "chores", release_at_once), "had succeeded runs again")


def test_not_holding_the_driver(monkeypatch):
    stamp = Job.stamp
    faults = (
        Fault("kill worker", "submitting"),
        Fault("stall operator", "driver exited"),
        Fault("delete driver", "driver exited", delay=2),
    )
    scenario = Scenario("kubeflow", faults=faults, retries=1, retry_delay=60)
    sabotage = (Job, "stamp", lambda *args: replace(stamp(*args), hold=False))
    assert_noticed(monkeypatch, scenario, sabotage, "had succeeded runs again")


def test_taking_a_trapped_sigterm_for_success(monkeypatch):
    scenario = Scenario(
        "native", (Behaviour(on_sigterm="traps"),), (Fault("delete driver", "driver started", delay=5),)
    )
    assert_noticed(monkeypatch, scenario, (attempts, "_was_stopped", lambda *_: False), "succeeded, but no driver did")


def test_taking_a_success_for_an_interruption(monkeypatch):
    sabotage = (attempts, "_was_stopped", lambda *_: True)
    assert_noticed(monkeypatch, Scenario("stackable"), sabotage, "The driver succeeded, but")


def test_ignoring_the_owner_token(monkeypatch):
    faults = (Fault("forget worker", "worker started", delay=55),)
    scenario = Scenario("kubeflow", _LONG, faults, retries=1, execution_timeout=60, retry_delay=1)
    assert_noticed(monkeypatch, scenario, (Application, "is_lost_to", lambda *_: False), "healthy job was stopped")


def test_believing_every_kill_callback(monkeypatch):
    scenario = Scenario("kubeflow", _LONG, (Fault("duplicate trigger", "driver started"),), deferrable=True)
    assert_noticed(monkeypatch, scenario, (trigger, "should_let_go", lambda *_: True), "healthy job was stopped")


def test_not_looking_for_an_earlier_try(monkeypatch):
    async def create_anew(admission):
        admission._job = replace(admission._job, name=uuid.uuid4().hex)
        await admission._create((), ())
        return submit.Admitted(admission._job.assignment(admission._created.target))

    scenario = Scenario("kubeflow", _LONG, (Fault("kill worker", "driver started"),), retries=1)
    assert_noticed(monkeypatch, scenario, (submit._Admission, "run", create_anew), "Two drivers are live")


def test_not_saving_a_success(monkeypatch):
    scenario = Scenario("native", faults=(Fault("kill worker", "application gone"),), retries=1)
    assert_noticed(monkeypatch, scenario, (results, "save", lambda *_: None), "had succeeded runs again")


def test_writing_while_the_operator_submits(monkeypatch):
    faults = (Fault("forget worker", "submitting", delay=0.5),)
    scenario = Scenario("kubeflow", faults=faults, retries=1, retry_delay=0.1)
    assert_noticed(monkeypatch, scenario, (kubeflow, "_SUBMITTING", ()), "submit twice")


def test_not_cleaning_up(monkeypatch):
    async def do_nothing(*_, **__):
        pass

    assert_noticed(monkeypatch, Scenario("apache"), (ending, "clean_up", do_nothing), "The task left")


def test_a_sweeper_that_expires_nothing(monkeypatch):
    scenario = Scenario("kubeflow", faults=(Fault("kill worker", "driver started"),))
    assert_noticed(monkeypatch, scenario, (sweep, "_expiring", lambda *_: ()), "The sweeper left")


def test_never_releasing_an_attempt(monkeypatch):
    scenario = Scenario("kubeflow", (Behaviour(exit_code=1), Behaviour()), restarts=True)
    assert_noticed(monkeypatch, scenario, (chores, "_letting_go", lambda *_: ()), "never in the way")


def test_deleting_by_name(monkeypatch):
    async def delete(client, ref, **_):
        await client.request(Request("DELETE", ref.resource.path(ref.namespace, ref.name)))

    assert_noticed(monkeypatch, Scenario("kubeflow"), (Client, "delete", delete), "not pinned to a UID")


@pytest.mark.parametrize("backend", ["native", "apache"])
def test_removing_every_finalizer(monkeypatch, backend):
    scenario = Scenario(backend, (Behaviour(seconds=2),), (Fault("add foreign finalizer", "driver started"),))
    sabotage = (patches, "remove_entry", lambda path, entries, _: [{"op": "remove", "path": path}] * bool(entries))
    assert_noticed(monkeypatch, scenario, sabotage, "changed something that is not ours")
