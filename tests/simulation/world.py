"""One history, from its seed to its verdict."""

from collections import Counter
from dataclasses import dataclass
from random import Random

from airflow_spark_lifecycle.kube.transport import USER_AGENT
from airflow_spark_lifecycle.model import marks
from tests.simulation import faults
from tests.simulation.airflow_model.task_instance import TaskInstance
from tests.simulation.checks import Checks, Finding
from tests.simulation.cluster.apache import Apache
from tests.simulation.cluster.api import Api
from tests.simulation.cluster.kubeflow import Kubeflow
from tests.simulation.cluster.kubelet import Kubelet
from tests.simulation.cluster.network import Network
from tests.simulation.cluster.operator import Operator
from tests.simulation.cluster.stackable import Stackable
from tests.simulation.cluster.store import Store, label
from tests.simulation.ledger import Ledger
from tests.simulation.loop import Process, Spinning, VirtualLoop
from tests.simulation.scenario import BACKENDS, Fault, Scenario, draw
from tests.simulation.seams import taken_over_by
from tests.simulation.sweeper import Sweeper
from tests.simulation.trace import Trace

_OPERATORS = {"kubeflow": Kubeflow, "native": Operator, "apache": Apache, "stackable": Stackable}
_LONGEST_HISTORY_SECONDS = 20_000
_SETTLING_SECONDS = 60


@dataclass(frozen=True)
class History:
    seed: int
    scenario: Scenario
    task_state: str
    drivers_started: int
    faults_struck: list[str]
    violations: list[Finding]
    excused: list[Finding]
    trace: list[str]


def simulate(seed, backend=None, *, scenario=None, trace=False):
    """The same arguments give the same history."""
    random = Random(seed)
    scenario = scenario or draw(random, backend or BACKENDS[seed % len(BACKENDS)], faults.KINDS)
    try:
        return World(seed, random, scenario, trace).run()
    except Exception as error:
        raise RuntimeError(f"The model itself failed, with seed {seed}.") from error


class World:
    def __init__(self, seed, random, scenario, trace):
        self.seed, self.random, self.scenario = seed, random, scenario
        self.loop = VirtualLoop()
        self.trace = Trace(self, enabled=trace)
        self.actors = {}
        """The worker, triggerer or sweeper of each process that runs the product."""
        self.struck = []
        self._faults, self._faults_due, self._reached = list(scenario.faults), 0, Counter()
        self.store = Store(self)
        self.store.listeners.append(self.trace.change)
        self.applications = Ledger(self)
        self.api, self.network, self.kubelet = Api(self), Network(self), Kubelet(self)
        self.operator = _OPERATORS[scenario.backend](self)
        self.checks, self.sweeper, self.task = Checks(self), Sweeper(self), TaskInstance(self)

    def run(self):
        with taken_over_by(self):
            try:
                self._play()
            except Spinning:
                self.checks.report("liveness", "The history takes steps without end.")
            finally:
                self.loop.unwind()
                for worker in self.task.workers:
                    worker.unwind()
        started = sum(run.started_at is not None for run in self.kubelet.drivers)
        findings = self.checks.violations, self.checks.excused
        return History(self.seed, self.scenario, self.task.state, started, self.struck, *findings, self.trace.lines)

    def product_process(self, name, actor):
        process = self.loop.process(name)
        self.actors[process] = actor
        return process

    def manager_of(self, actor):
        return USER_AGENT if isinstance(actor, Process) else actor

    def is_tasks(self, obj):
        return label(obj, marks.SUBMISSION_LABEL) is not None

    def reach(self, milestone):
        self._reached[milestone] += 1
        for fault in self._faults:
            if fault.milestone == milestone and fault.count == self._reached[milestone]:
                self._faults_due += 1
                self.loop.outside(fault.delay, self._strike, fault)

    def _strike(self, fault):
        self._faults_due -= 1
        kind = faults.KINDS[fault.kind]
        if kind.waits_for_worker and self.task.worker is None:
            delay = self.random.uniform(0, self.random.choice((0.3, 2)))
            self._faults.append(Fault(fault.kind, "worker started", self._reached["worker started"] + 1, delay))
            return
        self.trace.note("FAULT", fault.kind)
        self.struck.append(fault.kind)
        kind.strike(self)
        self.reach("fault")

    def _play(self):
        loop = self.loop
        if self.scenario.sweeper != "at the end":
            self.sweeper.start()
        # Twice, because a late fault can clear a task that has ended.
        for _ in range(2):
            if not loop.run(_LONGEST_HISTORY_SECONDS, self._is_quiet):
                self.checks.report("liveness", f"The task never ends: it is {self.task.state}.")
                return
            loop.run(max(loop.now, self.network.troubled_until, self.operator.stalled_until) + _SETTLING_SECONDS)
            self._faults.clear()
        self.checks.nothing_left.before_sweeping()
        self.sweeper.finish()
        self.checks.nothing_left.after_sweeping()

    def _is_quiet(self):
        is_over = self.task.has_ended and not self._faults_due
        return is_over and not any(worker.process.alive for worker in self.task.workers)
