"""What a task stores in Airflow for its later phases and tries, and what it returns or raises."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, fields
from typing import Any

from airflow_spark_lifecycle import compat
from airflow_spark_lifecycle.exceptions import SparkInfrastructureError, SparkJobError, SparkTaskError
from airflow_spark_lifecycle.hooks.connection import ClusterAddress
from airflow_spark_lifecycle.lifecycle.result import MonitorResult
from airflow_spark_lifecycle.model import diagnosis
from airflow_spark_lifecycle.model.driver_failure import QUOTE_LEAD
from airflow_spark_lifecycle.model.identity import TaskTry, TryToken
from airflow_spark_lifecycle.model.job_result import JobResult, read_job_result
from airflow_spark_lifecycle.model.launch import FIRST_LAUNCH, Launch
from airflow_spark_lifecycle.model.outcome import Outcome, State
from airflow_spark_lifecycle.model.stored import FORMAT_VERSION, Json, storable
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef, WaitSpec

OUTCOME_KEY = "outcome"
RESULT_KEY = "result"
WAIT_SPEC_KEY = "spark_lifecycle_assignment"
_SAVED_KEY = "spark_lifecycle_outcome"
_LAUNCH_KEY = "spark_lifecycle_launch"
_LOCATION_KEY = "spark_lifecycle_location"


def return_value(target: ApplicationRef, outcome: Outcome | None) -> Json:
    metadata = {"name": target.name, "namespace": target.namespace, "uid": target.uid}
    handed_over = {"version": FORMAT_VERSION, "application_name": target.name, "namespace": target.namespace}
    fields = storable(outcome.to_xcom()) if outcome else handed_over
    return {**fields, "apiVersion": target.api_version, "metadata": metadata}


def job_result(outcome: Outcome) -> JobResult | None:
    """None if the job has written none."""
    message = outcome.termination_message
    return read_job_result(storable(message), compat.masked) if message and not message.isspace() else None


def push_wait_spec(ti: Any, wait_spec: WaitSpec) -> None:
    ti.xcom_push(key=WAIT_SPEC_KEY, value=wait_spec.to_json())


def pull_own_wait_spec(ti: Any) -> WaitSpec | None:
    stored = ti.xcom_pull(task_ids=ti.task_id, key=WAIT_SPEC_KEY, map_indexes=compat.map_index_of(ti))
    return WaitSpec.from_json(stored) if stored else None


def pull_all(ti: Any, task_ids: Iterable[str], key: str) -> Iterator[Json]:
    """Yields our XComs from these tasks, and from every instance of those that are mapped."""
    for task_id in task_ids:
        pulled = ti.xcom_pull(task_ids=task_id, key=key)
        for each in pulled if isinstance(pulled, Iterable) and not isinstance(pulled, Mapping) else [pulled]:
            if isinstance(each, dict) and "version" in each:
                yield each


def save(context: Any, wait_spec: WaitSpec, outcome: Outcome) -> None:
    """Saves the outcome for a retry, in the task state store of Airflow 3.3 and later."""
    if (store := compat.state_store(context)) is not None:
        saved = {"max_tries": context["ti"].max_tries, "assignment": wait_spec.to_json(), "outcome": outcome.to_json()}
        store.set(_SAVED_KEY, {"version": FORMAT_VERSION, **storable(saved)})


def load(context: Any, *, retried_by: TaskTry | None = None) -> tuple[WaitSpec, Outcome] | None:
    """What an earlier try saved. With `retried_by`, only if the task has not been cleared since."""
    store = compat.state_store(context)
    saved = store.get(_SAVED_KEY) if store is not None and context["ti"].try_number > 1 else None
    if not saved:
        return None
    wait_spec = WaitSpec.from_json(saved["assignment"])
    if retried_by and not (wait_spec.try_token and retried_by.is_retry_of(wait_spec.try_token, saved["max_tries"])):
        return None
    return wait_spec, Outcome.from_json(saved["outcome"])


def save_launch(context: Any, this_try: TaskTry, launch: Launch) -> None:
    """So that a retry goes on with the memory of this launch."""
    if (store := compat.state_store(context)) is not None:
        saved = {
            "max_tries": this_try.task.max_tries,
            "owner": this_try.try_token.to_json(),
            "launch": launch.to_json(),
        }
        store.set(_LAUNCH_KEY, {"version": FORMAT_VERSION, **saved})


def load_launch(context: Any, this_try: TaskTry) -> Launch:
    store = compat.state_store(context)
    saved = store.get(_LAUNCH_KEY) if store is not None and this_try.try_token.try_number > 1 else None
    is_continued = saved and this_try.is_retry_of(TryToken.from_json(saved["owner"]), saved["max_tries"])
    return Launch.from_json(saved["launch"]) if saved and is_continued else FIRST_LAUNCH


def save_location(context: Any, address: ClusterAddress, namespace: str) -> None:
    """For a later try that can't read the manifest, and so can't tell where the job runs."""
    if (store := compat.state_store(context)) is not None:
        store.set(_LOCATION_KEY, {"version": FORMAT_VERSION, "namespace": namespace, **asdict(address)})


def load_location(context: Any) -> tuple[ClusterAddress, str] | None:
    store = compat.state_store(context)
    if store is None or not (saved := store.get(_LOCATION_KEY)):
        return None
    return ClusterAddress(**{each.name: saved.get(each.name) for each in fields(ClusterAddress)}), saved["namespace"]


def summary(outcome: Outcome) -> str:
    end_state = outcome.end_state
    verb = {State.LOST: "was lost", State.CANCELLED: "was cancelled", State.TIMED_OUT: "timed out"}.get(end_state.state)
    how = "succeeded" if outcome.succeeded else f"{verb or 'failed'} ({end_state.cause})"
    return f"Spark application {outcome.namespace}/{outcome.application_name} {how}. {end_state.message}"


def failure(result: MonitorResult) -> SparkTaskError:
    """Builds the exception, with the cause, the evidence and what to try."""
    outcome = result.outcome
    lines = [summary(outcome).replace(f" {QUOTE_LEAD}", f"\n{QUOTE_LEAD}", 1)]
    if outcome.advice:
        lines.append(f"What to try: {outcome.advice}")
    is_jobs_own = outcome.end_state.cause in diagnosis.JOBS_OWN_CAUSES
    return (SparkJobError if is_jobs_own else SparkInfrastructureError)("\n".join(lines), outcome.to_xcom())
