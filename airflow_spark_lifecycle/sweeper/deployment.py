"""Sweeps for one Airflow: in each namespace that its tasks' Variables name, and by the states in its database."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.backends.registry import backend_for
from airflow_spark_lifecycle.kube.api_errors import KubeError, NoSuchResource
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import PODS, Selector, finalizers_of, labels_of
from airflow_spark_lifecycle.lifecycle import api
from airflow_spark_lifecycle.lifecycle.cleanup import clean_up, clean_up_after_kill, sensors_success
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.identity import TaskIdentity, try_id_of
from airflow_spark_lifecycle.model.saved_job import DEFAULT_RETENTION_SECONDS, JOB_KEY, SavedJob
from airflow_spark_lifecycle.model.task_variable import Location, TaskVariable, variable_key
from airflow_spark_lifecycle.model.wait_spec import WaitSpec, task_has_ended
from airflow_spark_lifecycle.sweeper.namespace import Connect, Database, NamespaceSweeper
from airflow_spark_lifecycle.sweeper.plan import TaskRow

_POLL_SECONDS = 5
# A Variable outlasts its task's objects, since a Spark operator can create a driver long after its application went.
_VARIABLE_STAYS_SECONDS = 300
_IDLE_SECONDS = 600
# On a cluster that was removed, or that only workers can reach.
_GIVE_UP_SECONDS = 7 * 24 * 3600
_PAUSE_AFTER_ERROR_SECONDS = 30


@dataclass(eq=False, repr=False)
class DeploymentSweeper:
    _database: Database
    _connect: Connect
    _task_log: TaskLog
    _retention_seconds: float = DEFAULT_RETENTION_SECONDS
    _namespaces: dict[Location, NamespaceSweeper] = field(default_factory=dict)
    _endings: dict[str, tuple[TaskVariable, asyncio.Task[None]]] = field(default_factory=dict)
    _reported: str | None = None
    _last_error: str = ""

    async def run(self) -> None:
        """Returns once no task has had a Variable for a while. It outlasts any error."""
        loop = asyncio.get_running_loop()
        needed_at = loop.time()
        while loop.time() < needed_at + _IDLE_SECONDS:
            try:
                needed_at = loop.time() if await self._poll() else needed_at
                self._last_error = ""
            except Exception as error:
                # A database's error can quote its URL.
                text = f"Can't read Airflow's database, and will keep trying: {type(error).__name__}"
                if text != self._last_error:
                    self._task_log.warning(text)
                needed_at, self._last_error = loop.time(), text
            await asyncio.sleep(_POLL_SECONDS)

    async def _poll(self) -> bool:
        # The objects first: Airflow then knows of each.
        targets = {where: namespace.targets() for where, namespace in self._namespaces.items()}
        variables = {variable_key(each.task): each for each in await self._database.variables()}
        # Nothing is due for a sensor's outcome until it expires.
        active = {key: each for key, each in variables.items() if each.locations or not _is_kept(each)}
        tasks = {swept.task for some in targets.values() for swept in some}
        rows = await self._database.task_rows({*filter(None, tasks), *(each.task for each in active.values())})
        for where, some in targets.items():
            self._namespaces[where].learn(some, variables, rows)
        self._follow({location for each in active.values() for location in each.locations})
        self._wind_up({key: each for key, each in active.items() if task_has_ended(rows[each.task].state)}, rows)
        problems = "\n".join(sorted(filter(None, (each.problem for each in self._namespaces.values()))))
        if problems != self._reported:
            await self._database.report_problems(problems)
            self._reported = problems
        return bool(variables)

    def _follow(self, locations: Collection[Location]) -> None:
        now = asyncio.get_running_loop().time()
        for location in sorted(locations, key=repr):
            where = _namespace_of(location)
            if where not in self._namespaces:
                self._namespaces[where] = NamespaceSweeper(
                    where, self._database, self._connect, self._task_log, self._retention_seconds
                )
            self._namespaces[where].follow(location.api_version)
            self._namespaces[where].needed_at = now
        for where, namespace in list(self._namespaces.items()):
            if now > namespace.needed_at + (0 if namespace.problem else _IDLE_SECONDS):
                self._namespaces.pop(where).close()

    def _wind_up(self, ended: Mapping[str, TaskVariable], rows: Mapping[TaskIdentity, TaskRow]) -> None:
        for key, (variable, ending) in list(self._endings.items()):
            if ended.get(key) != variable or ending.done():
                ending.cancel()
                del self._endings[key]
        for key in sorted(ended.keys() - self._endings.keys()):
            variable = ended[key]
            self._endings[key] = variable, asyncio.create_task(self._after_task(variable, rows[variable.task]))

    async def _after_task(self, variable: TaskVariable, row: TaskRow) -> None:
        """Does what a sensor's kill would have, and deletes the Variable once nothing of its task is left."""
        try:
            # A sensor that was cleared, and then skipped or failed for another task's sake, was not killed.
            was_waiting = row.state != "upstream_failed" and row.max_tries in (None, variable.task.max_tries)
            if (wait_spec := variable.waits_for) is not None and was_waiting:
                async with self._connect(variable.locations[-1]) as cluster:
                    # The task's own kill gets time to do it. A clear may come meanwhile, which cancels this.
                    await asyncio.sleep(_POLL_SECONDS)
                    if not await self._after_sensor(cluster.client, variable, wait_spec):
                        await asyncio.sleep(_PAUSE_AFTER_ERROR_SECONDS)
                        return  # A poll starts this again, and at once if the Variable has changed.
            while variable.locations:
                await asyncio.sleep(_VARIABLE_STAYS_SECONDS)
                if not (
                    _is_kept(variable) or any([await self._has_objects(variable, each) for each in variable.locations])
                ):
                    break
            await self._database.replace(variable, None)
        except Exception as error:
            # It is started again at the next poll.
            if not isinstance(error, KubeError):
                self._task_log.warning(f"Could not finish with {variable.task}: {type(error).__name__}")
            await asyncio.sleep(_PAUSE_AFTER_ERROR_SECONDS)

    async def _after_sensor(self, client: Client, variable: TaskVariable, wait_spec: WaitSpec) -> bool:
        """Returns whether its clean-up is complete."""
        job = SavedJob.from_json(saved) if (saved := variable.saved.get(JOB_KEY)) else None
        if job is not None and job.outcome is not None and job.wait_spec.target == wait_spec.target:
            return await clean_up(client, wait_spec, self._task_log, succeeded=job.outcome.succeeded)
        if await api.get_application(client, wait_spec.target) is None:
            return True
        if success := await sensors_success(client, wait_spec):
            job = SavedJob(wait_spec, variable.task.max_tries, success)
            await self._database.replace(variable, job.kept_in(variable, clock.now()))
            return False
        return await clean_up_after_kill(client, wait_spec, self._task_log)

    async def _has_objects(self, variable: TaskVariable, location: Location) -> bool:
        namespace = self._namespaces[_namespace_of(location)]
        if namespace.seconds_out_of_reach > _GIVE_UP_SECONDS:
            return False
        if any(try_id_of(each) in variable.try_ids for each in namespace.submissions):
            return True
        # A watch may lag or have failed, so absence is confirmed.
        task = replace(variable.task, deployment_id=location.deployment_id)
        async with self._connect(location) as cluster:
            for resource in dict.fromkeys((backend_for(location.api_version).resource, PODS)):
                try:
                    objects = await cluster.client.list(resource, location.namespace, api.of_task(task))
                except NoSuchResource:
                    continue
                labels = (labels_of(each).get(metadata_keys.SUBMISSION_LABEL) for each in objects)
                if any(try_id_of(each) in variable.try_ids for each in labels):
                    return True
            if variable.try_ids:
                return False
            # A sensor has held the driver of another tool's application.
            drivers = await cluster.client.list(PODS, location.namespace, Selector(metadata_keys.DRIVER_LABELS))
        foreign = (pod for pod in drivers if metadata_keys.SUBMISSION_LABEL not in labels_of(pod))
        return any(metadata_keys.DRIVER_FINALIZER in finalizers_of(pod) for pod in foreign)


def _is_kept(variable: TaskVariable) -> bool:
    return variable.kept_until is not None and clock.now() < variable.kept_until


def _namespace_of(location: Location) -> Location:
    # The kinds of application in one namespace share its watches.
    return replace(location, api_version="")
