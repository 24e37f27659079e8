"""Asks whether a Spark operator answers in a namespace, by creating an application that can't run.

Nothing less would tell: a healthy operator often watches other namespaces only, and a CRD outlives its operator.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator
from dataclasses import replace

import pendulum

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.backends.apache.backend import Apache
from airflow_spark_lifecycle.backends.kubeflow.backend import Kubeflow
from airflow_spark_lifecycle.backends.manifest.backend import ManifestBackend
from airflow_spark_lifecycle.backends.stackable.backend import Stackable
from airflow_spark_lifecycle.cli import accounts
from airflow_spark_lifecycle.cli.findings import Finding
from airflow_spark_lifecycle.kube.api_errors import Conflict, Forbidden, Invalid, KubeError
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import Object, Ref, Resource, Selector, dig, finalizers_of
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.stored import EPOCH, parse_time
from airflow_spark_lifecycle.sweeper.inventory import OURS

_LABEL = metadata_keys.PREFIX + "check"
_VERBS = ("create", "get", "list", "delete")
_POLL_SECONDS = 0.25
_DELETION_SECONDS = 30
_SECONDS_IN_USE, _SECONDS_OTHERWISE = 30, 5
# By then the check that created it must have been killed.
_ABANDONED_AFTER = pendulum.duration(hours=1)

_NO_FILE = "local:///spark-lifecycle-check"
# Spark stops at this value before it creates anything, even where the operator supplies a default image.
_REFUSED_BY_SPARK = {"spark.driver.cores": "none"}
_SPECS: dict[type, Object] = {
    # Before 2.4 it knows no `suspend`, and Kueue may lift it.
    Kubeflow: {
        "suspend": True,
        "type": "Scala",
        "mode": "cluster",
        "sparkVersion": "3.5.0",
        "mainApplicationFile": _NO_FILE,
        "sparkConf": _REFUSED_BY_SPARK,
        "restartPolicy": {"type": "Never"},
        "driver": {},
        "executor": {},
    },
    Apache: {"runtimeVersions": {"sparkVersion": "3.5.0"}, "sparkConf": _REFUSED_BY_SPARK},
    # It answers only after creating its submit Job. The application owns that, and the gate keeps its pod off any node.
    Stackable: {
        "mode": "cluster",
        "mainApplicationFile": _NO_FILE,
        "sparkImage": {"custom": "spark-lifecycle-check.invalid/none:0", "productVersion": "3.5.0"},
        "job": {"podOverrides": {"spec": {"schedulingGates": [{"name": _LABEL}]}}},
    },
}


async def check_operator(client: Client, operator: ManifestBackend, namespace: str, timeout: float | None) -> Finding:
    """Checks that it answers. Trouble is only a warning, unless it was named or has a task's application here."""
    resource, title = operator.resource, f"operator {operator.resource.group}"
    if not await accounts.may(client, namespace, resource, *_VERBS):
        return Finding(title, "skipped", f"These credentials may not create, read and delete {resource} here.")
    try:
        is_in_use = operator.is_vendors or bool(await client.list(resource, namespace, OURS))
    except KubeError as error:
        # As when the CRD's conversion webhook went with its operator.
        return Finding(title, "warning", f"Could not list its applications: {error}")
    if timeout is None:
        timeout = _SECONDS_IN_USE if is_in_use else _SECONDS_OTHERWISE
    await _delete_abandoned(client, resource, namespace)
    name = f"spark-lifecycle-check-{secrets.token_hex(4)}"
    body = {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": name, "labels": {_LABEL: "true"}},
        "spec": _SPECS[type(operator)],
    }
    try:
        finding = await _ask(client, title, resource, namespace, body, timeout)
    finally:
        left = await _delete(client, resource, namespace, name)
    if left is not None:
        held_by = ", ".join(finalizers_of(left))
        return Finding(title, "failed", f"The test application {name} was deleted, but {held_by} still holds it.")
    if finding.status == "ok" or is_in_use:
        return finding
    return replace(finding, status="warning", detail=f"{finding.detail} That matters only if your tasks use it.")


async def _ask(client: Client, title: str, resource: Resource, namespace: str, body: Object, timeout: float) -> Finding:
    try:
        await client.create(resource, namespace, body)
    except Conflict:
        pass  # The first request got through, and its response was lost.
    except (Forbidden, Invalid) as error:
        return Finding(title, "unchecked", f"The cluster refused the test application: {error}")
    except KubeError as error:
        return Finding(title, "failed", f"Could not create an application: {error}")
    async for _ in _polling(timeout):
        # A create can't set the status, so only a controller can have written one.
        if dig(await client.get(resource, namespace, body["metadata"]["name"]), "status"):
            return Finding(title, "ok", f"It answered a test application in namespace {namespace}.")
    detail = (
        f"No answer to a test application in {timeout:g} s. Is the operator running, and does it watch "
        f"namespace {namespace}? If it is slow, raise --timeout."
    )
    return Finding(title, "failed", detail)


async def _delete(client: Client, resource: Resource, namespace: str, name: str) -> Object | None:
    """Returns the application if it won't go. It is looked up by name, since an interrupted create gave no UID."""
    if found := await client.get(resource, namespace, name):
        ref = Ref.to(resource, found)
        await client.delete(ref)
        async for _ in _polling(_DELETION_SECONDS):
            if not (found := await client.reread(ref)):
                break
    return found


async def _delete_abandoned(client: Client, resource: Resource, namespace: str) -> None:
    for each in await client.list(resource, namespace, Selector({_LABEL: "true"})):
        if (parse_time(each["metadata"]["creationTimestamp"]) or EPOCH) < clock.now() - _ABANDONED_AFTER:
            await client.delete(Ref.to(resource, each))


async def _polling(seconds: float) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    give_up_at = loop.time() + seconds
    yield
    while loop.time() < give_up_at:
        await asyncio.sleep(_POLL_SECONDS)
        yield
