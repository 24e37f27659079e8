"""Faults in a fixed order, each with the result that it must have."""

from dataclasses import replace

import pytest

from tests.simulation.checks.excuses import Excuse
from tests.simulation.scenario import BACKENDS, Behaviour, Fault, Scenario
from tests.simulation.world import simulate

pytestmark = pytest.mark.parametrize("backend", BACKENDS)
either_mode = pytest.mark.parametrize("deferrable", [False, True])
either_airflow = pytest.mark.parametrize("has_state_store", [False, True])

_LONG = Behaviour(seconds=100)
_FAILS = Behaviour(exit_code=1)
_WORKER_DIES = Fault("kill worker", "driver started")


def assert_ends(scenario, state, *, drivers, sensor=None, excused=(), seeds=2):
    """Whatever the timing, and with no excuse but these."""
    for history in (simulate(seed, scenario=scenario) for seed in range(seeds)):
        assert history.violations == []
        assert (history.task_state, history.sensor_state, history.drivers_started) == (state, sensor, drivers)
        assert {each.excuse for each in history.excused} <= set(excused)


@either_mode
def test_a_new_dag_run_under_an_old_id_runs_its_own_job(backend, deferrable):
    faults = (Fault("recreate run", "driver started", delay=5),)
    assert_ends(Scenario(backend, (_LONG, _FAILS), faults, deferrable=deferrable), "failed", drivers=2)


@either_airflow
def test_a_new_dag_run_does_not_adopt_what_the_old_one_left(backend, has_state_store):
    faults = (_WORKER_DIES, Fault("recreate run", "task ended"))
    scenario = Scenario(backend, (_LONG, _FAILS), faults, retries=0, has_state_store=has_state_store)
    assert_ends(scenario, "failed", drivers=2, excused=[Excuse.WORKER_LOST])


@either_mode
def test_deleting_the_dag_run_stops_the_job(backend, deferrable):
    faults = (Fault("delete run", "driver started", delay=5),)
    assert_ends(Scenario(backend, (_LONG,), faults, deferrable=deferrable), "deleted", drivers=1)


@pytest.mark.parametrize("retries", [1, 3])
@pytest.mark.parametrize("run_ends_with_task", [False, True])
def test_a_clear_that_leaves_max_tries_as_it_was_runs_the_job_again(backend, retries, run_ends_with_task):
    faults = (Fault("lower retries and clear", "task ended"),)
    scenario = Scenario(backend, faults=faults, retries=retries, run_ends_with_task=run_ends_with_task)
    assert_ends(scenario, "success", drivers=2)


def test_such_a_clear_adopts_no_running_job_either(backend):
    faults = (_WORKER_DIES, Fault("lower retries and clear", "fault", delay=25))
    scenario = Scenario(backend, (_LONG, _FAILS), faults, retries=1, retry_delay=40)
    assert_ends(scenario, "failed", drivers=2)


@either_airflow
def test_a_last_try_that_cannot_read_its_manifest_follows_the_job(backend, has_state_store):
    faults = (_WORKER_DIES, Fault("lose manifest", "fault"))
    scenario = Scenario(backend, (_LONG,), faults, retries=1, has_state_store=has_state_store)
    assert_ends(scenario, "success", drivers=1)


def test_a_saved_success_stands_without_the_manifest(backend):
    faults = (Fault("kill worker", "application gone"), Fault("lose manifest", "fault"))
    assert_ends(Scenario(backend, faults=faults, retries=1), "success", drivers=1)


def test_the_sweeper_finishes_the_job_of_a_task_whose_upstream_failed(backend):
    faults = (_WORKER_DIES, Fault("fail upstream", "fault", delay=25))
    scenario = Scenario(backend, (_LONG,), faults, retries=1, retry_delay=40)
    assert_ends(scenario, "upstream_failed", drivers=1)


@either_mode
@pytest.mark.parametrize("kind", ["conflict writes", "revert writes"])
def test_writes_that_have_no_effect_do_not_hide_the_outcome(backend, deferrable, kind):
    scenario = Scenario(backend, (Behaviour(seconds=2),), (Fault(kind, "driver started"),), deferrable=deferrable)
    assert_ends(scenario, "success", drivers=1, excused=[Excuse.WRITES_BLOCKED])


@pytest.mark.parametrize("keep", ["nothing", "all"])
@pytest.mark.parametrize("kind", ["conflict writes", "revert writes"])
def test_a_retry_takes_no_trapped_sigterm_for_a_success_that_could_not_be_recorded(backend, keep, kind):
    drivers = (Behaviour(on_sigterm="traps"), _FAILS)
    faults = (Fault(kind, "driver started"), Fault("delete driver", "driver started", delay=5))
    histories = [simulate(seed, scenario=Scenario(backend, drivers, faults, retries=1, keep=keep)) for seed in range(2)]

    assert [(each.task_state, each.violations) for each in histories] == [("failed", [])] * 2


def test_such_a_driver_is_released_though_replies_are_lost(backend):
    faults = (
        _WORKER_DIES,
        Fault("delete driver", "driver started", delay=2),
        Fault("lose replies", "worker started", count=2),
    )
    drivers = (Behaviour(on_sigterm="traps"), Behaviour())
    scenario = Scenario(backend, drivers, faults, retries=1, retry_delay=10, exact_name=True)
    assert_ends(scenario, "success", drivers=2)


def test_a_job_that_exits_at_once_is_green_under_a_slow_scheduler(backend):
    scenario = Scenario(backend, (Behaviour(seconds=0.2),), deferrable=True, scheduler_lag=20, queue_seconds=40)
    assert_ends(scenario, "success", drivers=1)


@either_mode
def test_a_killed_sensor_leaves_the_job_that_another_task_waits_for(backend, deferrable):
    faults = (Fault("mark sensor", "driver started", delay=20),)
    scenario = Scenario(backend, (_LONG,), faults, deferrable=deferrable, sensor="beside", stop_on_kill=True)
    assert_ends(scenario, "success", drivers=1, sensor="failed")


@either_mode
def test_a_killed_sensor_leaves_the_job_that_another_dag_handed_over(backend, deferrable):
    faults = (Fault("mark sensor", "driver started", delay=20),)
    scenario = Scenario(backend, (_LONG,), faults, deferrable=deferrable, sensor="in another DAG")
    assert_ends(scenario, "success", drivers=1, sensor="failed")


@either_mode
def test_a_killed_sensor_stops_the_job_that_its_own_dag_run_handed_over(backend, deferrable):
    faults = (Fault("mark sensor", "driver started", delay=20),)
    scenario = Scenario(backend, (_LONG,), faults, deferrable=deferrable, sensor="downstream")
    assert_ends(scenario, "success", drivers=1, sensor="failed")


def test_the_sweeper_expires_a_hand_over_whose_driver_never_starts(backend):
    faults = (Fault("kill worker", "worker started", count=2),)
    scenario = Scenario(backend, (Behaviour(bad_image=True),), faults, retries=0, sensor="downstream")
    excused = [Excuse.WORKER_LOST]
    assert_ends(scenario, "success", drivers=0, sensor="failed", excused=excused)


@either_airflow
@pytest.mark.parametrize("kind", ["kill worker", "terminate worker", "forget worker"])
@pytest.mark.parametrize(("driver", "state"), [(Behaviour(), "success"), (_FAILS, "failed")])
def test_a_spare_try_gets_the_result_of_the_one_run(backend, has_state_store, kind, driver, state):
    faults = (Fault(kind, "driver started"), Fault(kind, "application gone"))
    assert_ends(Scenario(backend, (driver,), faults, has_state_store=has_state_store), state, drivers=1, seeds=1)


_OOM = Behaviour(exit_code=137, is_oom_killed=True)


@either_mode
def test_a_job_is_relaunched_three_times_at_most(backend, deferrable):
    assert_ends(Scenario(backend, (_OOM,), deferrable=deferrable, max_pod_mebibytes=65536), "failed", drivers=4)


@either_airflow
def test_a_retry_relaunches_a_job_that_ran_out_of_memory_unseen(backend, has_state_store):
    scenario = Scenario(backend, (_OOM, Behaviour()), (_WORKER_DIES,), retries=1, retry_delay=40)
    scenario = replace(scenario, has_state_store=has_state_store, max_pod_mebibytes=4096)
    assert_ends(scenario, "success", drivers=2)
