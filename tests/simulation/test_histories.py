import subprocess
import sys

import pytest

from tests.simulation import faults
from tests.simulation.scenario import BACKENDS, Behaviour, Scenario
from tests.simulation.world import simulate

_HISTORIES = 2000
_BATCH = 250
_RARE = {
    "a TTL takes the application of a kept, ownerless driver": 2668,
    "a stale waiter meets a namesake's driver": 5019,
    "a driver is born after the clearing": 8976,
    "the sweeper meets a namesake that is older than the orphan": 9839,
    "a worker that froze before it began wakes past its time limit": 13767,
    "another finalizer keeps an application that is submitted thrice": 27092,
    "a driver that never started is deleted during a submission": 33588,
    "time runs out in an outage that is over when the task resumes": 50727,
    "a create is repeated after someone deleted its first result": 74340,
    "a create's reply is lost after a long clearing and an outage": 80486,
}


@pytest.mark.parametrize("first", range(0, _HISTORIES, _BATCH))
def test_the_guarantees_hold(first):
    histories = [simulate(seed) for seed in range(first, first + _BATCH)]
    broken = {history.seed: history.violations[0] for history in histories if history.violations}
    assert not broken, "To replay one: python -m tests.simulation --seed SEED"
    assert len({kind for history in histories for kind in history.faults_struck}) > 0.9 * len(faults.KINDS)


@pytest.mark.parametrize("seed", _RARE.values(), ids=_RARE)
def test_a_rare_history(seed):
    assert not simulate(seed).violations


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("deferrable", [False, True])
@pytest.mark.parametrize(("exit_code", "state"), [(0, "success"), (1, "failed")])
def test_a_history_without_faults_needs_no_excuse(backend, deferrable, exit_code, state):
    history = simulate(0, scenario=Scenario(backend, (Behaviour(exit_code=exit_code),), deferrable=deferrable))
    assert (history.task_state, history.drivers_started, history.violations, history.excused) == (state, 1, [], [])


def test_a_seed_replays_exactly():
    for seed in range(40):
        first, untraced, second = simulate(seed, trace=True), simulate(seed), simulate(seed, trace=True)
        assert first == second
        assert (untraced.faults_struck, untraced.excused) == (first.faults_struck, first.excused)


def test_the_command_prints_the_same_history_from_another_process(pytestconfig):
    command = [sys.executable, "-m", "tests.simulation", "--seed", "5"]
    printed = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=True).stdout
    assert "\n".join(simulate(5, trace=True).trace) in printed
