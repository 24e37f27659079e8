"""Break the product on purpose: the simulation has to notice."""

import pytest

from tests.simulation import sabotage
from tests.simulation.scenario import CI_HISTORIES, Behaviour, Fault, Scenario
from tests.simulation.world import scenario_of, simulate

_STAGED = {
    sabotage.release_before_the_operator_has_seen_the_end: (
        "had succeeded runs again",
        Scenario(
            "kubeflow",
            faults=(
                Fault("stall operator", "driver exited"),
                Fault("delete driver", "driver exited", delay=1.5),
                Fault("kill worker", "driver exited", delay=2),
            ),
            retries=1,
            restarts=True,
        ),
    ),
    sabotage.a_killed_sensor_stops_another_dags_job: (
        "healthy job was stopped",
        Scenario(
            "native",
            (Behaviour(seconds=100),),
            (Fault("mark sensor", "driver started", delay=20),),
            sensor="in another DAG",
        ),
    ),
    sabotage.a_saved_success_is_not_read: (
        "had succeeded runs again",
        Scenario("native", faults=(Fault("kill worker", "application gone"),), has_state_store=False),
    ),
    sabotage.a_killed_sensor_stops_another_tasks_job: (
        "A sensor wrote",
        Scenario(
            "native", (Behaviour(seconds=100),), (Fault("mark sensor", "driver started", delay=20),), sensor="beside"
        ),
    ),
    sabotage.a_second_driver_is_never_stopped: (
        "second driver is not stopped",
        Scenario("stackable", (Behaviour(seconds=100),), (Fault("second driver", "driver started"),)),
    ),
    sabotage.the_sweeper_ignores_ended_tasks: (
        "runs on a minute after",
        Scenario(
            "native",
            (Behaviour(seconds=200),),
            (Fault("mark task", "driver started"), Fault("kill triggerer", "fault")),
            deferrable=True,
        ),
    ),
    sabotage.hold_no_driver: (
        "had succeeded runs again",
        Scenario(
            "kubeflow",
            faults=(
                Fault("kill worker", "submitting"),
                Fault("stall operator", "driver exited"),
                Fault("delete driver", "driver exited", delay=2),
            ),
            retries=1,
            retry_delay=60,
        ),
    ),
    sabotage.ignore_the_try_token: (
        "healthy job was stopped",
        Scenario(
            "kubeflow",
            (Behaviour(seconds=200),),
            (Fault("forget worker", "worker started", delay=55),),
            retries=1,
            execution_timeout=60,
            retry_delay=1,
        ),
    ),
}


def violations(histories):
    return (str(violation) for history in histories for violation in history.violations)


@pytest.mark.batch
@pytest.mark.parametrize("broken", sabotage.SABOTAGES.values(), ids=sabotage.SABOTAGES)
def test_the_random_histories_notice(monkeypatch, broken):
    """They are the ones that pass in `test_histories.py`."""
    broken.apply(monkeypatch)
    seeds = (seed for seed in range(CI_HISTORIES) if broken.needs(scenario_of(seed)))

    assert any(broken.noticed_as in each for each in violations(map(simulate, seeds)))


@pytest.mark.parametrize("apply", _STAGED)
def test_a_staged_history_notices(monkeypatch, apply):
    noticed_as, scenario = _STAGED[apply]
    assert not list(violations(simulate(seed, scenario=scenario) for seed in range(8)))

    apply(monkeypatch)

    assert any(noticed_as in each for each in violations(simulate(seed, scenario=scenario) for seed in range(8)))
