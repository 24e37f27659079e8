"""Sweeps one namespace for one Airflow."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeAlias

from airflow_spark_lifecycle.backends.registry import NATIVE, backend_for
from airflow_spark_lifecycle.kube.backoff import Backoff
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.lifecycle import rbac
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.masking import redact
from airflow_spark_lifecycle.model.identity import TaskIdentity
from airflow_spark_lifecycle.model.task_variable import Location, TaskVariable
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef, WaitRole
from airflow_spark_lifecycle.sweeper.inventory import is_ending
from airflow_spark_lifecycle.sweeper.plan import NOT_OURS, SweepPolicy, SweepTarget, TaskRow, task_state
from airflow_spark_lifecycle.sweeper.run import SweepEntry, Sweeper
from airflow_spark_lifecycle.sweeper.watch import SweepController

_CONNECT_SECONDS, _CHECK_SECONDS, _LONGEST_PAUSE_SECONDS = 20, 60, 30

Connect: TypeAlias = Callable[[Location], AbstractAsyncContextManager[Cluster]]


class Database(Protocol):
    """Airflow's."""

    async def variables(self) -> Sequence[TaskVariable]: ...

    async def variable(self, key: str) -> TaskVariable | None: ...

    async def replace(self, variable: TaskVariable, new: TaskVariable | None) -> None:
        """Replaces the Variable, unless it has changed. None deletes it."""

    async def task_rows(self, tasks: Collection[TaskIdentity]) -> Mapping[TaskIdentity, TaskRow]: ...

    async def report_problems(self, text: str) -> None:
        """Says where this sweeper can't sweep. It is empty if there is no such place."""


class NamespaceSweeper:
    """Keeps a `SweepController` running for one namespace, and tells it what Airflow knows."""

    def __init__(
        self, where: Location, database: Database, connect: Connect, task_log: TaskLog, retention_seconds: float
    ) -> None:
        self._retention_seconds = retention_seconds
        self._where, self._database, self._connect, self._task_log = where, database, connect, task_log
        self._api_versions: set[str] = set()
        self._running: asyncio.Task[None] | None = None
        self._controller: SweepController | None = None
        self._states: dict[ApplicationRef, str | None] = {}
        self.needed_at = 0.0
        self.problem: str | None = None
        self._problem_since = 0.0

    @property
    def seconds_out_of_reach(self) -> float:
        return asyncio.get_running_loop().time() - self._problem_since if self.problem else 0

    @property
    def submissions(self) -> list[str | None]:
        return [target.submission for target in self._states]

    def follow(self, api_version: str) -> None:
        if api_version not in self._api_versions:
            self._api_versions.add(api_version)
            self.close()
            self._running = asyncio.create_task(self._keep_sweeping())

    def close(self) -> None:
        self._controller = None
        if self._running is not None:
            self._running.cancel()

    def targets(self) -> list[SweepTarget]:
        return self._controller.targets() if self._controller else []

    def learn(
        self,
        targets: Sequence[SweepTarget],
        variables: Mapping[str, TaskVariable],
        rows: Mapping[TaskIdentity, TaskRow],
    ) -> None:
        before, self._states = self._states, {}
        for swept in targets:
            variable, task = variables.get(swept.variable_key), swept.task
            state = self._states[swept.target] = task_state(
                swept, self._where.deployment_id, variable, rows[task] if task else None
            )
            if self._controller is not None and state != before.get(swept.target, NOT_OURS):
                self._controller.wake(swept)

    def _known_state(self, swept: SweepTarget) -> str | None:
        if swept.target in self._states:
            return self._states[swept.target]
        # It is new since the last poll, or is what an application has left. Airflow is asked before any write.
        return "running" if swept.application is None else NOT_OURS

    async def _ask(self, swept: SweepTarget) -> str | None:
        variable, task = await self._database.variable(swept.variable_key), swept.task
        row = (await self._database.task_rows([task]))[task] if task else None
        # The next poll compares with this answer, which may be of a state that no poll has seen.
        state = self._states[swept.target] = task_state(swept, self._where.deployment_id, variable, row)
        return state

    async def _keep_sweeping(self) -> None:
        where, backoff = self._where, Backoff(_LONGEST_PAUSE_SECONDS)
        while True:
            try:
                async with self._connect(where) as cluster:
                    await self._sweep_while_permitted(cluster)
            except Exception as error:
                why = redact(str(error) or "The API server doesn't answer.")
                problem = f"Can't sweep namespace {where.namespace} with connection {where.kubernetes_conn_id}. {why}"
                if self.problem is None:
                    self._task_log.warning(problem)
                    self._problem_since = asyncio.get_running_loop().time()
                self._controller, self.problem = None, problem
            await backoff.pause()

    async def _sweep_while_permitted(self, cluster: Cluster) -> None:
        where, backends = self._where, [backend_for(each) for each in sorted(self._api_versions)]
        operators = [each.resource.api_version for each in backends if each is not NATIVE]
        policy = SweepPolicy(where.namespace, where.deployment_id, self._retention_seconds, api_groups=operators)
        wanted = [each for backend in backends for each in rbac.to_wait(backend, WaitRole.SWEEPER, logs=False)]

        async def check() -> None:
            async with asyncio.timeout(_CONNECT_SECONDS):
                missing = await cluster.permissions.missing(where.namespace, wanted)
                # Such a namespace takes its Roles with it. The ClusterRole is enough for what is left to do there.
                if missing and not await is_ending(cluster, where.namespace):
                    raise rbac.MissingPermissions(where.namespace, missing)

        await check()
        self.problem = None
        sweeper = Sweeper(cluster, policy, self._task_log.warning, self._ask, self._known_state)
        self._controller = SweepController(sweeper, self._task_log, self._tell)
        sweeping = asyncio.create_task(self._controller.run())
        try:
            # A watch outlasts any refusal, even after its Role is removed or its connection is edited.
            while not (await asyncio.wait([sweeping], timeout=_CHECK_SECONDS))[0]:
                await check()
            await sweeping
        finally:
            sweeping.cancel()

    def _tell(self, entry: SweepEntry) -> None:
        (self._task_log.warning if entry.error else self._task_log.info)(str(entry))
