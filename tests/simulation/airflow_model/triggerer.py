"""A triggerer process, with the real trigger in it."""

import asyncio
from types import SimpleNamespace

from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.triggers.spark_application import SparkApplicationTrigger
from tests.simulation.airflow_model.dag import DAG_ID, RUN_ID, TASK_ID
from tests.simulation.airflow_model.worker import as_stored
from tests.simulation.cluster.network import ModelTransport

# The cancel is sent again at every sync, so that is all the time that `on_kill` gets.
_SYNC_SECONDS = 1


class _Trigger(SparkApplicationTrigger):
    log = None
    task_instance = SimpleNamespace(dag_id=DAG_ID, run_id=RUN_ID, task_id=TASK_ID, map_index=-1)


class Triggerer:
    def __init__(self, world, number):
        self._world = world
        self.try_number = None
        self.process = world.product_process(f"triggerer {number}", self)
        self.cluster = Cluster(Client(ModelTransport(world, self.process)), share_watches=True)
        self.running = {}
        """Tasks, by deferral."""

    def start(self, deferral):
        self.running[deferral] = self.process.spawn(self._run(deferral))

    def cancel_all_but(self, deferral):
        for each, task in self.running.items():
            if each is not deferral:
                self.process.later(self._world.random.uniform(0.1, 2 * _SYNC_SECONDS), self._cancel, task)

    def _cancel(self, task):
        if task.cancel():
            self.process.later(_SYNC_SECONDS, self._cancel, task)

    async def _run(self, deferral):
        trigger = _Trigger(**deferral.arguments)
        trigger.log = self._world.trace.logger(self.process)
        try:
            async for event in trigger.run():
                self._world.reach("trigger fired")
                # An event waits in memory for the next sync, and is lost with the process.
                seconds = self._world.random.uniform(0.05, _SYNC_SECONDS)
                self.process.later(seconds, self._world.task.trigger_fired, deferral, as_stored(event.payload))
        except asyncio.CancelledError:
            await trigger.on_kill()
        finally:
            del self.running[deferral]
