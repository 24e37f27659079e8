"""Puts the evidence of a failure into the task log, before clean-up removes it."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.errors import KubeError
from airflow_spark_lifecycle.kube.logs import LogReader
from airflow_spark_lifecycle.kube.resources import PODS, Selection
from airflow_spark_lifecycle.lifecycle.journal import Journal
from airflow_spark_lifecycle.lifecycle.reads import list_events
from airflow_spark_lifecycle.model.driver import read_event
from airflow_spark_lifecycle.model.redaction import redact
from airflow_spark_lifecycle.model.situation import Situation

_SECONDS = 5
_TAIL_LINES = 200
_EVENTS_SHOWN = 10
_JOB_UID_LABEL = "batch.kubernetes.io/controller-uid"


async def show_evidence(client: Client, situation: Situation, journal: Journal, *, logs: bool) -> None:
    postmortem = _Postmortem(client, situation, journal)
    for step in (postmortem.show_logs, postmortem.show_warnings) if logs else (postmortem.show_warnings,):
        with suppress(TimeoutError, KubeError):
            async with asyncio.timeout(_SECONDS):
                await step()
    journal.close_group()


class _Postmortem:
    def __init__(self, client: Client, situation: Situation, journal: Journal) -> None:
        self._client, self._situation, self._journal = client, situation, journal
        self._secrets = situation.last_application.secrets if situation.last_application else ()

    async def show_logs(self) -> None:
        situation = self._situation
        for driver in situation.drivers:
            if driver.failed_init is not None:
                await self._show_log(driver.name, driver.failed_init.container)
        if situation.submit_job is not None and not situation.attempts:
            of_job = Selection({_JOB_UID_LABEL: situation.submit_job.ref.uid})
            for pod in await self._client.list(PODS, situation.target.namespace, of_job):
                await self._show_log(pod["metadata"]["name"], pod["spec"]["containers"][0]["name"])

    async def show_warnings(self) -> None:
        situation = self._situation
        subjects = [driver.ref for driver in situation.drivers if not driver.started]
        if not situation.drivers and not situation.attempts:
            subjects += [each.ref for each in (situation.application, situation.submit_job) if each is not None]
        for ref in subjects:
            warnings = [event for event in await list_events(self._client, ref) if event.get("type") == "Warning"]
            for event in warnings[-_EVENTS_SHOWN:]:
                self._output(f"Warnings about {ref}", str(read_event(event)))

    async def _show_log(self, pod: str, container: str) -> None:
        group, namespace = f"Log of {pod}, container {container}", self._situation.target.namespace
        reader = LogReader(
            self._client, namespace, pod, container, on_line=lambda line: self._output(group, line), tail=_TAIL_LINES
        )
        await reader.read(follow=False)

    def _output(self, group: str, line: str) -> None:
        self._journal.output(group, redact(line, self._secrets))
