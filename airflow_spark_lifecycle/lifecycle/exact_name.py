"""With `random_name_suffix=False`, finds out what has the name, and whether this try may remove it."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto

from airflow_spark_lifecycle.errors import SubmissionError
from airflow_spark_lifecycle.kube.api_errors import (
    Conflict,
)
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import (
    PODS,
    is_deleting,
)
from airflow_spark_lifecycle.lifecycle import api
from airflow_spark_lifecycle.lifecycle.submit_request import SubmitRequest
from airflow_spark_lifecycle.model.application import Application
from airflow_spark_lifecycle.model.identity import TaskIdentity, TaskTry
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef


class Holder(Enum):
    NOBODY = auto()
    LEAVING = auto()
    """It is being deleted, or is this task's own, which the next list will show."""


async def holder_of_name(
    client: Client, request: SubmitRequest, name: str, has_recorded: Callable[[Application], bool]
) -> Holder | Application:
    """Returns an application only if no task waits for it, so that it may be removed."""
    backend = request.builder.backend
    drivers = await client.list(PODS, request.namespace, backend.drivers_of(name))
    holder = await api.get_application(client, ApplicationRef(backend.resource.api_version, request.namespace, name))
    if holder is None:
        if staying := [pod["metadata"]["name"] for pod in drivers if not is_deleting(pod)]:
            raise Conflict(f"driver {staying[0]} of an earlier application by that name is still there")
        return Holder.LEAVING if drivers else Holder.NOBODY
    task = _task_of(holder, request.this_try, has_recorded)
    is_deleted_hand_over = holder.deleting and holder.held and holder.origin and holder.origin.handed_over
    if task is not None and (holder.is_kept or is_deleted_hand_over):
        return holder
    if not holder.deleting and (task is None or task.key != request.origin.task.key):
        raise SubmissionError(
            f"The name {name} is taken by {f'task {task}' if task else 'an application that is not ours'}. "
            "Use another name, or set random_name_suffix=True."
        )
    return Holder.LEAVING


def _task_of(
    application: Application, this_try: TaskTry, has_recorded: Callable[[Application], bool]
) -> TaskIdentity | None:
    """The task that submitted the application, if it is one of this Airflow."""
    task = application.origin.task if application.origin else None
    if task is None or task.deployment_id != this_try.task.deployment_id:
        return None
    if task.key == this_try.task.key and not application.is_kept:
        return task if this_try.owns(application.submission, application.try_token) else None
    return task if has_recorded(application) else None
