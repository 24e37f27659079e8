"""A job with the task's DAG, run id, task id and map index that is not the task's. The real code submits it.

It is another Airflow's, or that of another pass of the task's loop. Nobody waits for it, as if its worker hung.
"""

from contextlib import suppress
from dataclasses import replace

from airflow_spark_lifecycle.errors import SubmissionError
from airflow_spark_lifecycle.kube.api_errors import KubeError
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.lifecycle.submit import adopt_or_submit
from airflow_spark_lifecycle.lifecycle.submit_request import SubmitRequest
from airflow_spark_lifecycle.lifecycle.task_log import SILENT
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.identity import TaskIdentity, TaskTry, TryToken, try_id_of
from airflow_spark_lifecycle.model.stored import encode
from airflow_spark_lifecycle.model.task_variable import Location, TaskVariable, variable_key
from airflow_spark_lifecycle.model.wait_spec import DELETED, JobOptions, Origin
from airflow_spark_lifecycle.sweeper.plan import TaskRow
from tests.simulation.airflow_model.dag import DAG_ID, JOB_ID, REGION_ID, RUN_ID, manifest_builder
from tests.simulation.cluster.network import ModelTransport
from tests.simulation.cluster.store import NAMESPACE, label
from tests.simulation.scenario import Behaviour

_COPIED_TRY_ID = "c" * 16


class Bystander:
    name = "bystander"

    def __init__(self, world):
        self._world, self._kind = world, world.scenario.bystander
        self._try_id = self._dag_run = None
        self.behaviour = Behaviour(seconds=None)

    @property
    def row(self):
        """Of the other pass."""
        is_there = self._dag_run is not None and self._dag_run.tasks[JOB_ID].state != DELETED
        return TaskRow("running", 1, 0) if is_there else TaskRow(DELETED)

    @property
    def may_be_swept(self):
        return self._kind == "pass" and (self.row.state == DELETED or self._world.store.terminating)

    def has(self, obj):
        return self._try_id is not None and try_id_of(label(obj, metadata_keys.SUBMISSION_LABEL)) == self._try_id

    def start(self):
        world, random = self._world, self._world.random
        if self._kind == "pass":
            self._dag_run = world.airflow.job.dag_run
        else:
            self.behaviour = Behaviour(seconds=random.choice((None, 3)))
        if self._kind == "copy":
            # Both Airflows have what a run left that had ended before the copy was made.
            self._record(TaskIdentity("", DAG_ID, RUN_ID, JOB_ID, -1, 0), _COPIED_TRY_ID)
        process = world.loop.process(self.name)
        world.later(random.uniform(0, random.choice((0.2, 30))), lambda: process.spawn(self._submit(process)))

    def end(self):
        self._dag_run = None

    async def _submit(self, process):
        world, is_pass = self._world, self._kind == "pass"
        task = TaskIdentity("", DAG_ID, RUN_ID, JOB_ID, -1, 0)
        token = TryToken(world.random.randint(1, 3), now := world.loop.wall_clock(), run_started_at=now)
        if is_pass:
            task = replace(task, deployment_id=world.scenario.deployment_id, region_id=REGION_ID, region_index=0)
            token = TryToken(1, now, run_started_at=self._dag_run.start_date)
        self._try_id = TaskTry(task, token).id
        if is_pass:
            self._record(task, self._try_id)
        this_try = TaskTry(task, token, recorded_ids=frozenset({self._try_id, _COPIED_TRY_ID}))
        origin, builder = Origin(task, JobOptions(hold=True)), manifest_builder(world)
        # Under one name, a pass may remove what another has kept, and a sensor with only the name may rightly read it.
        is_exact = world.scenario.exact_name and not is_pass and world.scenario.sensor in (None, "downstream")
        request = SubmitRequest(builder, NAMESPACE, JOB_ID, origin, this_try, exact_name=is_exact)
        with suppress(SubmissionError, KubeError):
            await adopt_or_submit(
                Cluster(Client(ModelTransport(world, process))), request, SILENT, lambda _: is_pass, lambda _: None
            )

    def _record(self, task, try_id):
        api_version = manifest_builder(self._world).backend.resource.api_version
        location = Location(NAMESPACE, api_version, task.deployment_id, "kubernetes_default")
        variable = TaskVariable(task, (location,), frozenset({try_id}))
        self._world.airflow.set_variable(variable_key(task), encode(variable.to_json()))
