import subprocess
import sys
from collections import Counter

import pytest

from tests.simulation import faults
from tests.simulation.scenario import BACKENDS, CI_HISTORIES, Behaviour, Scenario
from tests.simulation.summary import LIMITS_MET
from tests.simulation.world import simulate

_BATCH = 250
_SLOW_BATCHES = [pytest.param(first, marks=pytest.mark.slow) for first in range(_BATCH, CI_HISTORIES, _BATCH)]


@pytest.mark.batch
@pytest.mark.parametrize("first", [0, *_SLOW_BATCHES])
def test_the_guarantees_hold(first, record_property):
    histories = [simulate(seed) for seed in range(first, first + _BATCH)]
    record_property(LIMITS_MET, dict(Counter(limit for history in histories for limit in history.limits_met)))
    broken = {history.seed: history.violations[0] for history in histories if history.violations}
    assert not broken, "To replay one: python -m tests.simulation --seed SEED"
    assert len({kind for history in histories for kind in history.faults_struck}) > 0.9 * len(faults.KINDS)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("deferrable", [False, True])
@pytest.mark.parametrize(("exit_code", "state"), [(0, "success"), (1, "failed")])
def test_a_history_without_faults_needs_no_excuse(backend, deferrable, exit_code, state):
    history = simulate(0, scenario=Scenario(backend, (Behaviour(exit_code=exit_code),), deferrable=deferrable))
    assert (history.task_state, history.drivers_started, history.violations, history.excused) == (state, 1, [], [])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("sensor", ["downstream", "in another DAG"])
@pytest.mark.parametrize("mode", [{}, {"deferrable": True}, {"reschedules": True}], ids=["poke", "defer", "reschedule"])
@pytest.mark.parametrize(("exit_code", "state"), [(0, "success"), (1, "failed")])
def test_a_hand_over_without_faults_needs_no_excuse(backend, sensor, mode, exit_code, state):
    history = simulate(0, scenario=Scenario(backend, (Behaviour(exit_code=exit_code),), sensor=sensor, **mode))
    assert (history.task_state, history.sensor_state, history.drivers_started) == ("success", state, 1)
    assert (history.violations, history.excused) == ([], [])


def test_a_seed_replays_exactly():
    for seed in range(16):
        first, untraced, second = simulate(seed, trace=True), simulate(seed), simulate(seed, trace=True)
        assert first == second
        assert (untraced.faults_struck, untraced.excused) == (first.faults_struck, first.excused)


def test_the_command_prints_the_same_history_from_another_process(pytestconfig):
    command = [sys.executable, "-m", "tests.simulation", "--seed", "5"]
    printed = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=True).stdout
    assert "\n".join(simulate(5, trace=True).trace) in printed
