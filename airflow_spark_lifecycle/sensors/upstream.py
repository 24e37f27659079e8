"""Finds an application in the XComs of upstream tasks, since it may be long gone from the cluster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from airflow_spark_lifecycle import compat
from airflow_spark_lifecycle.model.outcome import Cause, Outcome
from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef, WaitRole, WaitSpec
from airflow_spark_lifecycle.tasks import results
from airflow_spark_lifecycle.tasks.waiting import WaitingTask


def recall(sensor: Any, ti: Any, name: str, namespace: str | None) -> tuple[ApplicationRef, Outcome | None] | None:
    """Returns what the nearest task with this application stored: its kind and UID, and its outcome if any."""
    tasks = list(_our_tasks_upstream(sensor))
    for task in tasks:
        if (found := _stored_by(ti, task, name, namespace)) is None:
            continue
        target, outcome = found
        if outcome is None:
            # It was handed over, and a sensor in between may have finalized it.
            later = task.get_flat_relative_ids(upstream=False)
            stored = (_stored_by(ti, each, name, target.namespace) for each in tasks if each.task_id in later)
            outcome = next((each[1] for each in stored if each and each[1]), None)
        return target, outcome
    return None


def _our_tasks_upstream(sensor: Any) -> Iterator[Any]:
    """Yields upstream tasks of this provider, nearest first. Reading each one's XComs costs a request."""
    level, seen = [sensor] if sensor.has_dag() else [], set[str]()
    while level:
        ids = sorted({task_id for task in level for task_id in task.upstream_task_ids} - seen)
        seen.update(ids)
        level = [sensor.dag.get_task(task_id) for task_id in ids]
        yield from (task for task in level if issubclass(task.operator_class, WaitingTask))


def _stored_by(ti: Any, task: Any, name: str, namespace: str | None) -> tuple[ApplicationRef, Outcome | None] | None:
    for stored in _pull(ti, task, results.WAIT_SPEC_KEY):
        target = (wait_spec := WaitSpec.from_json(stored)).target
        if target.name == name and namespace in (None, target.namespace):
            outcome = _outcome(ti, task, wait_spec)
            return target, outcome and replace(outcome, termination_message=stored.get(results.MESSAGE_KEY))
    return None


def _outcome(ti: Any, task: Any, wait_spec: WaitSpec) -> Outcome | None:
    wanted = wait_spec.target.name, wait_spec.target.namespace
    for outcome in map(Outcome.from_json, _pull(ti, task, results.OUTCOME_KEY)):
        if (outcome.application_name, outcome.namespace) == wanted:
            # A task that only watched has run out of its own time, and the job goes on.
            is_jobs = wait_spec.role is WaitRole.MANAGER or outcome.end_state.cause is not Cause.EXECUTION_TIMEOUT
            return outcome if is_jobs else None
    return None


def _pull(ti: Any, task: Any, key: str) -> Iterator[Json]:
    """Yields a task's XComs. A mapped sensor mostly follows the instance with its own index, so that comes first."""
    if (index := compat.map_index_of(ti)) >= 0 and task.get_needs_expansion():
        twin = ti.xcom_pull(task_ids=task.task_id, key=key, map_indexes=index)
        if isinstance(twin, dict) and "version" in twin:
            yield twin
    yield from results.pull_all(ti, [task.task_id], key)
