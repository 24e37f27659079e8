"""The sweeper as a task, under the worker's Role. Airflow's answers are a stand-in's."""

from datetime import timedelta

import pytest
from airflow.utils.state import State

from airflow_spark_lifecycle import compat
from airflow_spark_lifecycle.compat import AirflowException
from airflow_spark_lifecycle.kube.resources import annotations_of, finalizers_of
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.operators.sweep import SparkSweepOperator
from tests.support.proxy import FaultProxy, answer
from tests.support.waiting import eventually
from tests.sweeper.site import DAY, recorded


@pytest.fixture
def sweep_with(site, monkeypatch):
    """Runs the task while Airflow gives this answer about every task."""

    def run(state, **arguments):
        def read_task_state(dag_id, run_id, task_id, map_index):
            assert (dag_id, run_id, map_index) == ("scenario", site.name, -1)
            if isinstance(state, Exception):
                raise state
            return state

        monkeypatch.setattr(compat, "read_task_state", read_task_state)
        arguments = {"kubernetes_conn_id": site.connections["worker"], **arguments}
        return [each["action"] for each in SparkSweepOperator(task_id="sweep", **arguments).execute({})["actions"]]

    return run


@pytest.mark.parametrize("backend", ["kubeflow", "native"])
def test_a_job_is_stopped_only_once_its_task_has_ended(site, sweep_with):
    driver = site.running()
    site.add_executor(driver)

    for state in ("running", "deferred", "up_for_retry", "queued", "restarting", "cleared", OSError("no answer")):
        assert sweep_with(state) == []
    for state in State.finished:
        assert sweep_with(state.value, dry_run=True) == ["finalize"]
    assert site.is_untouched(driver)

    assert sweep_with("failed") == ["finalize"]
    site.assert_nothing_left(drivers=1)


def test_only_jobs_that_this_airflow_has_recorded_or_named_are_touched(site, sweep_with, monkeypatch, later):
    with monkeypatch.context() as another_airflow:
        another_airflow.setattr(compat, "set_variable", lambda *_: None)
        theirs = site.running()
    recorded_here, named = site.running(task_id="recorded"), site.running(task_id="named", deployment_id="prod")
    later(2 * DAY)

    assert sweep_with("deleted") == ["finalize"]
    site.until_gone(recorded_here)
    monkeypatch.setenv("AIRFLOW__SPARK_LIFECYCLE__DEPLOYMENT_ID", "prod")
    assert sweep_with("deleted") == ["finalize"]

    site.until_gone(named)
    assert site.is_untouched(theirs)


def test_an_ended_task_says_nothing_of_a_job_that_was_handed_over_or_is_another_deployments(site, sweep_with):
    drivers = [site.running(wait_for_completion=False), site.running(task_id="theirs", deployment_id="other")]

    assert sweep_with("success") == []
    assert all(map(site.is_untouched, drivers))


def test_what_the_task_asked_to_keep_is_released_and_stays_until_the_retention_period_ends(site, sweep_with, later):
    driver = site.finished(3, keep_on_failure=True)
    site.application(lambda application: site.jobs.state(application) == "FAILED")

    assert sweep_with("failed") == ["finalize"]

    kept = site.reread(site.application())
    assert metadata_keys.FINALIZED_ANNOTATION in annotations_of(kept)
    assert recorded(kept) == [("failed", "driver_failed")]
    assert finalizers_of(kept) == finalizers_of(site.reread(driver)) == []
    assert sweep_with("failed") == []
    later(DAY + 60)
    assert sweep_with("failed", retention=timedelta(days=7)) == []
    assert sweep_with("failed") == ["remove"]
    site.assert_nothing_left(drivers=1)


def test_a_record_outlasts_the_retention_period_while_its_task_may_read_it(site, sweep_with, later):
    site.finished()
    eventually(site.application, site.jobs.says_completed)
    later(2 * DAY)

    assert sweep_with("deferred") == []
    assert sweep_with(OSError("no answer")) == []
    assert sweep_with("cleared", dry_run=True) == ["remove"]


def test_the_task_fails_when_something_could_not_be_done(site, sweep_with):
    site.running()

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        proxy.rule(answer(400, "the webhook says no"), verb="delete", resource="sparkapplications", times=None)
        with pytest.raises(AirflowException, match="the webhook says no"):
            sweep_with("failed", kubernetes_conn_id=site.connection("proxied", proxy.kubeconfig))


@pytest.mark.parametrize(
    "arguments", [{"namespace": "jobs", "all_namespaces": True}, {"retention": 24}, {"retention": timedelta(-1)}]
)
def test_bad_arguments_are_refused_when_the_dag_is_parsed(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        SparkSweepOperator(task_id="sweep", **arguments)
