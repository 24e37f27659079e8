"""Creates an application and the objects that it needs, and says why the API server refused one."""

from __future__ import annotations

import asyncio
import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from airflow_spark_lifecycle.backends.protocol import Submission
from airflow_spark_lifecycle.errors import ManifestError, SubmissionError
from airflow_spark_lifecycle.kube import patches
from airflow_spark_lifecycle.kube.api_errors import (
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    QuotaFullOnRepeat,
)
from airflow_spark_lifecycle.kube.backoff import Backoff
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import (
    SECRETS,
    Object,
    Ref,
    Resource,
)
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.masking import redact, secrets_in
from airflow_spark_lifecycle.model import metadata_keys, start_problems

# How long a cancelled create may still take. Airflow kills a task five seconds after asking it to end.
_IN_FLIGHT_SECONDS = 2
_QUOTA_CONFLICTS = 40


class MayExist(SubmissionError):
    """A refusal to create an object that an earlier request, whose response was lost, may have created."""


async def create_application(
    client: Client, resource: Resource, submission: Submission, task_log: TaskLog, *, lenient: bool
) -> Object:
    """Creates it. A field that the server would drop is an error, unless it is ours or `lenient` is set."""
    with _refusals(resource, submission.body):
        try:
            return await _create(client, resource, submission.body, "Strict")
        except Invalid as error:
            unknown = set(re.findall(r'unknown field "([^"]+)"', str(error)))
            if not unknown:
                raise
        if misspelt := ", ".join(sorted(unknown - submission.optional_fields)):
            problem = f"The cluster would drop these fields of the {resource.kind}, which it doesn't know: {misspelt}."
            if not lenient:
                raise ManifestError(f"{problem} Correct them, or set allow_unknown_fields=True.")
            task_log.warning(problem)
        return await _create(client, resource, submission.body, "Ignore")


async def launch(client: Client, ref: Ref, pod: Object, submission: Submission, task_log: TaskLog) -> None:
    """Creates the objects that a driver pod needs, owned by it, and then lets it start."""
    for resource, body in submission.dependents:
        await create_dependent(client, ref, resource, body, task_log)
    await patches.remove_gate(client, pod, ref, metadata_keys.LAUNCH_GATE, metadata_keys.LAUNCHING_ANNOTATION)


async def create_dependent(client: Client, owner: Ref, resource: Resource, body: Object, task_log: TaskLog) -> None:
    owned = {**body, "metadata": {**body["metadata"], "ownerReferences": [owner.as_owner()]}}
    try:
        with _refusals(resource, body):
            await _create_once(client, resource, owner.namespace, owned)
    except MayExist as refusal:
        task_log.warning(f"The job can start only if a request whose response was lost has worked. {refusal}")


async def _create_once(client: Client, resource: Resource, namespace: str | None, body: Object) -> None:
    backoff = Backoff(longest=1)
    for _ in range(_QUOTA_CONFLICTS):
        try:
            await client.create(resource, namespace, body)
            return
        except Conflict as error:
            # The name is unique to this submission, so it is our own. Any other conflict is over a quota's count.
            if "already exists" in str(error):
                return
        await backoff.pause()
    raise SubmissionError(f"Could not create the {resource.kind}: the namespace's quota is in constant use.")


async def _create(client: Client, resource: Resource, body: Object, validation: str) -> Object:
    query = {"fieldValidation": validation}
    creating = asyncio.create_task(client.create(resource, body["metadata"]["namespace"], body, query))
    try:
        return await asyncio.shield(creating)
    except asyncio.CancelledError:
        # Let the request finish, so that the clean-up which follows can find it.
        with suppress(Exception):
            await asyncio.wait_for(creating, _IN_FLIGHT_SECONDS)
        raise


@contextmanager
def _refusals(resource: Resource, body: Object) -> Iterator[None]:
    try:
        yield
    except (Invalid, Forbidden, NotFound) as error:
        message = redact(str(error), (*secrets_in(body), *_secret_values(resource, body)))
        kind = MayExist if isinstance(error, QuotaFullOnRepeat) else SubmissionError
        raise kind(f"The {resource.kind} was refused: {message}", start_problems.refusal_cause(message)) from None


def _secret_values(resource: Resource, body: Object) -> list[str]:
    if resource != SECRETS:
        return []
    encoded = [value for value in (body.get("data") or {}).values() if value]
    return [*encoded, *(base64.b64decode(value).decode(errors="replace") for value in encoded)]
