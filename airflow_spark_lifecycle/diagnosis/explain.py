"""Adds the diagnosis to a failed job's outcome, with advice in the words of its backend."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace

from airflow_spark_lifecycle.backends.registry import NATIVE, backend_for
from airflow_spark_lifecycle.diagnosis.driver_failure import Diagnosis, diagnose
from airflow_spark_lifecycle.diagnosis.findings import LogFindings
from airflow_spark_lifecycle.diagnosis.losses import ExecutorReport
from airflow_spark_lifecycle.diagnosis.remedies import remedy_for
from airflow_spark_lifecycle.diagnosis.rules import OutOfMemory
from airflow_spark_lifecycle.kube.api_errors import KubeError
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import Object, Ref
from airflow_spark_lifecycle.lifecycle.result import MonitorResult
from airflow_spark_lifecycle.model.outcome import Outcome
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef
from airflow_spark_lifecycle.spark.settings import PROPERTIES

_READ_SECONDS = 10


def diagnosis_of(result: MonitorResult) -> Diagnosis:
    findings, executors = result.get(LogFindings) or LogFindings(), result.get(ExecutorReport) or ExecutorReport()
    return diagnose(result.outcome, findings, executors)


def needs_application(result: MonitorResult) -> bool:
    """Whether the advice names a setting, whose present value the application has."""
    found = diagnosis_of(result)
    advice = found.advice or remedy_for(result.outcome.end_state) or ""
    return result.target.uid is not None and result.outcome.advice is None and "{" in advice


async def explain(client: Client, result: MonitorResult) -> Outcome:
    """Returns the outcome with its diagnosis. Call it before the clean-up, which deletes the application."""
    return explained(result, await read_application(client, result.target) if needs_application(result) else None)


async def read_application(client: Client, target: ApplicationRef) -> Object | None:
    """Reads the application. None if it can't be read, since advice can do without."""
    if target.uid is not None:
        ref = Ref(backend_for(target.api_version).resource, target.namespace, target.name, target.uid)
        with suppress(TimeoutError, KubeError):
            async with asyncio.timeout(_READ_SECONDS):
                return await client.reread(ref)
    return None


def explained(result: MonitorResult, application: Object | None = None) -> Outcome:
    """Adds the diagnosis to an outcome, unless an earlier task or try has."""
    outcome, backend = result.outcome, backend_for(result.target.api_version)
    if outcome.succeeded or outcome.advice is not None:
        return outcome
    found = diagnosis_of(result)
    message = f"{outcome.end_state.message} {found.evidence}".strip()
    end_state = replace(outcome.end_state, cause=found.cause, message=message)
    advice = found.advice or remedy_for(end_state, is_native=backend is NATIVE)
    named = [name for name in PROPERTIES if f"{{{name}}}" in (advice or "")]
    settings = {name: backend.read_setting(application, name) for name in named}
    return replace(outcome, end_state=end_state, advice=advice and advice.format_map(settings))


def what_ran_out(result: MonitorResult) -> OutOfMemory | None:
    """Returns which memory the job ran out of, if that is certain."""
    return diagnosis_of(result).out_of_memory
