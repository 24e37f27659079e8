"""Decides, from what Airflow knows, whether an application is this Airflow's and whether a task still needs it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_spark_lifecycle.model.identity import try_id_of
from airflow_spark_lifecycle.model.task_variable import TaskVariable
from airflow_spark_lifecycle.model.wait_spec import DELETED
from airflow_spark_lifecycle.sweeper.plan import NOT_OURS, STARTED_OVER, SweepTarget


@dataclass(frozen=True, slots=True)
class TaskRow:
    """A task instance in Airflow's database. A task that asks Airflow's API learns only the state."""

    state: str
    try_number: int | None = None
    max_tries: int | None = None
    run_started_at: datetime | None = None


def task_state(
    swept: SweepTarget, deployment_id: str, variable: TaskVariable | None, row: TaskRow | None
) -> str | None:
    """`NOT_OURS`, the state of `swept.task_to_ask_about`, or None where none applies. `row` is `swept.task`'s."""
    try_id, task = try_id_of(swept.target.submission), swept.task_to_ask_about
    if try_id is not None and not deployment_id and (variable is None or try_id not in variable.try_ids):
        return NOT_OURS
    if row is None or swept.application is None or (token := swept.application.try_token) is None:
        return None
    # No Variable names the job of an earlier release, so only its DAG run's start can tell.
    is_of_another_run = row.try_number is not None and row.run_started_at != token.run_started_at
    if try_id is None and not deployment_id and (row.state == DELETED or is_of_another_run):
        return NOT_OURS
    if task is None:
        return None
    if row.try_number is not None and row.state not in ("running", "deferred"):
        # The next try would stop it, but may be long in coming. It has to see an application that is being submitted.
        has_started_over = row.max_tries != task.max_tries or row.try_number < token.try_number
        if has_started_over and not swept.application.status.submitting:
            return STARTED_OVER
    return row.state
