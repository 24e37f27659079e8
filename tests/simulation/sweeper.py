"""The real sweepers: the one that Airflow starts, and those that a user can run beside it."""

import asyncio
from contextlib import nullcontext, suppress

from airflow_spark_lifecycle.kube.api_errors import Unavailable
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.operators.sweep import _ask_airflow
from airflow_spark_lifecycle.sweeper.deployment import DeploymentSweeper
from airflow_spark_lifecycle.sweeper.plan import SweepPolicy
from airflow_spark_lifecycle.sweeper.run import sweep
from airflow_spark_lifecycle.sweeper.watch import keep_sweeping
from tests.simulation.airflow_model.database import Database
from tests.simulation.cluster.network import ModelTransport
from tests.simulation.cluster.store import NAMESPACE

_SECONDS_TO_START = 20
_SECONDS_BETWEEN_PASSES = 40
_LONGEST_PASS_SECONDS = 3600


class _Sweeper:
    name = None

    def __init__(self, world):
        self._world, self._loop = world, world.loop
        self._process = None

    @property
    def is_running(self):
        return self._process is not None and self._process.alive

    def stop(self):
        if self.is_running:
            self._process.alive = False

    def _spawn(self, work):
        process = self._process = self._loop.process(self.name)

        async def main():
            try:
                await work(Cluster(Client(ModelTransport(self._world, process))))
            except Exception as error:
                self._world.checks.crashed(process, error)
            process.alive = False

        return process.spawn(main())

    def info(self, message, *args):
        """It is the sweeper's log."""
        text = message % args
        self._world.trace.note(self.name, f'"{text}"')
        # It reports its own exceptions, by their repr or their type, and goes on.
        if "Error(" in text or text.endswith("Error"):
            self._world.checks.report("no crash", text)

    warning = info


class BuiltInSweeper(_Sweeper):
    """The scheduler's child process, which starts once there is a Variable."""

    name = "sweeper"

    def __init__(self, world):
        super().__init__(world)
        self.down_until = 0
        """After a crash."""
        self._is_starting = False

    def notice_variable(self):
        if not (self.is_running or self._is_starting):
            self._start_after(self._world.random.uniform(2, _SECONDS_TO_START))

    def crash(self):
        if self.is_running:
            self.stop()
            self._start_after(seconds := self._world.random.uniform(1, 30 + _SECONDS_TO_START))
            self.down_until = self._loop.now + seconds

    def start(self):
        self._is_starting = False
        if self._world.airflow.variables and not self.is_running:
            self._spawn(self._run)

    def _start_after(self, seconds):
        self._is_starting = True
        self._loop.outside(seconds, self.start)

    async def _run(self, cluster):
        await DeploymentSweeper(Database(self._world), lambda _: nullcontext(cluster), TaskLog(self)).run()


class UsersSweeper(_Sweeper):
    """`spark-lifecycle sweep --watch`, or a DAG with `SparkSweepOperator`."""

    name = "sweep"

    def __init__(self, world):
        super().__init__(world)
        self._policy = SweepPolicy(NAMESPACE, world.scenario.deployment_id)

    def start(self):
        self._spawn(self._watch if self._world.scenario.users_sweeper == "command" else self._pass_after_pass)

    def make_one_pass(self):
        self._loop.run(self._loop.now + _LONGEST_PASS_SECONDS, self._spawn(self._pass).done)

    async def _watch(self, cluster):
        await keep_sweeping(cluster, self._policy, TaskLog(self), self._tell)

    async def _pass_after_pass(self, cluster):
        while True:
            with suppress(Unavailable):
                await self._pass(cluster)
            await asyncio.sleep(_SECONDS_BETWEEN_PASSES)

    async def _pass(self, cluster):
        asks_airflow = self._world.scenario.users_sweeper == "task"
        for entry in (await sweep(cluster, self._policy, self._task_state if asks_airflow else None)).entries:
            self._tell(entry)

    async def _task_state(self, swept):
        state = _ask_airflow.func(self._policy.deployment_id, swept)  # Without its thread.
        await asyncio.sleep(0.05)
        return state

    def _tell(self, entry):
        self.info("%s", entry)
