"""Registers the node and hands each pod to the scheduler or to a worker."""

import asyncio
import logging
import ssl
from collections.abc import Coroutine
from typing import Any

from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import PODS, Object, Ref, Resource, dig
from airflow_spark_lifecycle.kube.watch import Scope, list_and_watch
from airflow_spark_lifecycle.sandbox.node import log_server, machine, scheduler
from airflow_spark_lifecycle.sandbox.node.pod import PodWorker
from airflow_spark_lifecycle.sandbox.programs import READY_LINE
from airflow_spark_lifecycle.sandbox.stand_in import Key, Mirror, key_of

log = logging.getLogger(__name__)

NODES = Resource("v1", "nodes", "Node")


class Node:
    def __init__(self, client: Client, host: machine.Machine) -> None:
        self._client = client
        self._host = host
        self._workers: dict[Key, PodWorker] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, tls: ssl.SSLContext) -> None:
        pods = Mirror(self._on_pod)
        async with log_server.serving(self._workers, tls) as port, asyncio.TaskGroup() as group:
            await self._register(port)
            group.create_task(list_and_watch(self._client, Scope(PODS, None), pods))
            await pods.listed.wait()
            log.info(READY_LINE)

    async def _register(self, port: int) -> None:
        if earlier := await self._client.get(NODES, None, machine.NAME):
            await self._client.delete(Ref.to(NODES, earlier))
        status = {
            "addresses": [{"type": "InternalIP", "address": machine.ADDRESS}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
            "capacity": machine.CAPACITY,
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        metadata = {"name": machine.NAME, "labels": machine.LABELS}
        await self._client.create(NODES, None, {"metadata": metadata, "status": status})

    def _on_pod(self, old: Object | None, pod: Object | None) -> None:
        if pod is None:
            if old and (worker := self._workers.pop(key_of(old), None)):
                worker.removed()
        elif worker := self._workers.get(key_of(pod)):
            worker.changed(pod)
        elif pod["spec"].get("nodeName") == machine.NAME:
            if dig(pod, "status", "phase") not in ("Succeeded", "Failed"):
                worker = self._workers[key_of(pod)] = PodWorker(self._client, self._host, pod)
                self._start(worker.run(), pod)
        elif scheduler.awaits_scheduling(pod) and not (old and scheduler.awaits_scheduling(old)):
            self._start(scheduler.schedule(self._client, pod), pod)

    def _start(self, work: Coroutine[Any, Any, None], pod: Object) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                log.error("Gave up on pod %s/%s", *key_of(pod), exc_info=task.exception())

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
