"""The worker's side of `max_pod_memory`: whether a failed job is launched again, and what the task says of that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from airflow_spark_lifecycle.kube import clock
from airflow_spark_lifecycle.lifecycle.relaunch import launch_after
from airflow_spark_lifecycle.lifecycle.submit_request import SubmitRequest
from airflow_spark_lifecycle.model.failure_rules import OutOfMemory
from airflow_spark_lifecycle.model.launch import Launch, NoRelaunch
from airflow_spark_lifecycle.model.outcome import Outcome
from airflow_spark_lifecycle.model.secrets import redact
from airflow_spark_lifecycle.model.wait_spec import WaitSpec


def request_after(failed: WaitSpec, ran_out: OutOfMemory, describe_job: Callable[[], SubmitRequest]) -> SubmitRequest:
    """The request for the next launch. Raises `NoRelaunch`."""
    if clock.seconds_until(failed.deadline) == 0:
        raise NoRelaunch("execution_timeout has passed")
    try:
        request = describe_job()
    except NoRelaunch:
        raise
    except Exception as error:
        raise NoRelaunch(redact(f"the job could not be read again. {type(error).__name__}: {error}")) from None
    place = (request.builder.backend.resource.api_version, request.namespace)
    if place != (failed.target.api_version, failed.target.namespace) or request.max_pod_mebibytes is None:
        raise NoRelaunch("the job's namespace or apiVersion has changed since it was submitted")
    return request.for_launch(launch_after(failed.launch, ran_out, request.builder, request.max_pod_mebibytes))


def not_relaunched(outcome: Outcome, reason: NoRelaunch) -> Outcome:
    return _advising(outcome, f"It was not launched again: {str(reason).rstrip('.')}.")


def of_launch(outcome: Outcome, launch: Launch) -> Outcome:
    """Counts the launches. A failure also says which sizes the last one had, since the DAG doesn't show them."""
    if launch.number <= outcome.launches:
        return outcome
    outcome = replace(outcome, launches=launch.number)
    said = f"This was launch {launch.number}, for which max_pod_memory had set {launch.settings}."
    return outcome if outcome.succeeded else _advising(outcome, said)


def _advising(outcome: Outcome, sentence: str) -> Outcome:
    return replace(outcome, advice=f"{outcome.advice or ''} {sentence}".strip())
