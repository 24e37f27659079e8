"""The real sweeper: watching by itself, or in passes that ask Airflow."""

import asyncio
from contextlib import suppress

from airflow_spark_lifecycle.kube.api_errors import Unavailable
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.lifecycle.sweeper.run import sweep
from airflow_spark_lifecycle.lifecycle.sweeper.watch import keep_sweeping
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.model.sweep import DEFAULT_RETENTION_SECONDS, SweepPolicy
from airflow_spark_lifecycle.operators.sweep import _ask_airflow
from tests.simulation.cluster.network import ModelTransport
from tests.simulation.cluster.store import NAMESPACE

_SECONDS_BETWEEN_PASSES = 40
_LONGEST_PASS_SECONDS = 3600


class Sweeper:
    def __init__(self, world):
        self._world, self._loop = world, world.loop
        self._policy = SweepPolicy(NAMESPACE, world.scenario.deployment_id)
        self._process, self.is_retired = None, False

    @property
    def is_running(self):
        return self._process is not None and self._process.alive

    def start(self):
        if not self.is_retired:
            self._spawn(self._watch if self._world.scenario.sweeper == "watch" else self._pass_after_pass)

    def crash(self):
        if self.is_running:
            self._process.alive = False
            self._loop.outside(self._world.random.uniform(1, 30), self.start)

    def retire(self):
        self.crash()
        self.is_retired = True

    def make_one_pass(self):
        if self._has_work():
            self._loop.run(self._loop.now + _LONGEST_PASS_SECONDS, self._spawn(self._pass).done)
            self._process.alive = False

    def wait_for_retention(self):
        if self._has_work():
            self._loop.run(self._loop.now + DEFAULT_RETENTION_SECONDS + _LONGEST_PASS_SECONDS)

    def _has_work(self):
        return any(map(self._world.is_tasks, self._world.store.contents()))

    def _spawn(self, work):
        process = self._process = self._loop.process("sweeper")

        async def main():
            try:
                await work(Cluster(Client(ModelTransport(self._world, process))))
            except Exception as error:
                self._world.checks.crashed(process, error)

        return process.spawn(main())

    async def _watch(self, cluster):
        await keep_sweeping(cluster, self._policy, TaskLog(self._world.trace.logger(self._process)), self._tell)

    async def _pass_after_pass(self, cluster):
        while True:
            with suppress(Unavailable):
                await self._pass(cluster)
            await asyncio.sleep(_SECONDS_BETWEEN_PASSES)

    async def _pass(self, cluster):
        asks_airflow = self._world.scenario.sweeper_asks_airflow
        for entry in (await sweep(cluster, self._policy, self._task_state if asks_airflow else None)).entries:
            self._tell(entry)

    async def _task_state(self, swept):
        state = _ask_airflow.func(self._policy.deployment_id, swept)  # Without its thread.
        await asyncio.sleep(0.05)
        return state

    def _tell(self, entry):
        self._world.trace.note("sweeper", f'"{entry}"')
        # It reports its own exceptions, by their repr, and goes on.
        if entry.error is not None and "Error(" in entry.error:
            self._world.checks.report("no crash", entry.error)
