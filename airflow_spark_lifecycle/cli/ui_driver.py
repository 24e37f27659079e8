"""Finds the running driver of a job, and the port of its Spark UI."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress

from airflow_spark_lifecycle.backends.protocol import Backend
from airflow_spark_lifecycle.backends.registry import backend_of, operators_with
from airflow_spark_lifecycle.cli.output import CommandError
from airflow_spark_lifecycle.kube.api_errors import Forbidden, KubeError, NoSuchResource
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import PODS, Object, Request, Selector, dig, labels_of
from airflow_spark_lifecycle.model.application import Stage
from airflow_spark_lifecycle.model.driver import Driver, read_driver
from airflow_spark_lifecycle.model.metadata_keys import DRIVER_LABELS

_PORT_NAME = "spark-ui"
_PORT_IN_LOG = re.compile(rb"Successfully started service 'SparkUI' on port ([1-9]\d{0,4})\b")
_LOG_START_BYTES = 1 << 20


async def find_ui(client: Client, namespace: str, name: str, api_groups: Sequence[str]) -> tuple[Driver, int]:
    """Finds the driver and its UI's port. `name` is an application's, or a driver pod's. Raises `CommandError`."""
    pods = await _drivers_of(client, namespace, name)
    if not pods:
        raise CommandError(await _why_no_driver(client, namespace, name, api_groups))
    pod = max(pods, key=_liveliness)
    driver = read_driver(pod)
    if driver.ended:
        raise CommandError(
            f"Driver {driver.name} has ended, and its Spark UI with it. The task's report is in Airflow."
        )
    if not driver.running:
        raise CommandError(
            f"Driver {driver.name} is not running yet{f' ({driver.waiting})' if driver.waiting else ''}."
        )
    backend = backend_of(pod)
    application = await _get(client, backend, namespace, backend.application_of(pod) or name)
    if ((enabled := backend.read_setting(application, "ui")).value or "").strip().lower() == "false":
        raise CommandError(f"Driver {driver.name} has no Spark UI: {enabled.name} is false.")
    if not (port := await _logged_port(client, driver) or _declared_port(pod)):
        raise CommandError(f"Driver {driver.name} has no port called {_PORT_NAME}, and its log names no Spark UI.")
    return driver, port


async def _drivers_of(client: Client, namespace: str, name: str) -> list[Object]:
    pod = await client.get(PODS, namespace, name)
    if pod is not None and DRIVER_LABELS.items() <= labels_of(pod).items():
        return [pod]
    drivers = await client.list(PODS, namespace, Selector(DRIVER_LABELS))
    return [each for each in drivers if backend_of(each).application_of(each) == name]


def _liveliness(pod: Object) -> tuple[object, ...]:
    driver = read_driver(pod)
    return not driver.ended, driver.running, not driver.deleting, driver.created_at, driver.name


async def _why_no_driver(client: Client, namespace: str, name: str, api_groups: Sequence[str]) -> str:
    for backend in operators_with(api_groups):
        if application := await _get(client, backend, namespace, name):
            status = backend.read_status(application)
            when = "has ended, and its Spark UI with it" if status.stage is Stage.FINAL else "has no driver yet"
            return f"Application {name} {when}. It is {status.state or 'new'}."
    return (
        f"Namespace {namespace} has no Spark application or driver called {name}. "
        "A job's pods are deleted when it ends; `spark-lifecycle ls` lists those that are there."
    )


async def _get(client: Client, backend: Backend, namespace: str, name: str) -> Object | None:
    """Gets the application, or None if that is refused. Only the messages need it, so pods are enough to read."""
    with suppress(Forbidden, NoSuchResource):
        return await client.get(backend.resource, namespace, name)
    return None


async def _logged_port(client: Client, driver: Driver) -> int | None:
    # The pod doesn't show a port that is chosen at random, by the job's code, or because the usual one is taken.
    query = {"container": driver.container, "limitBytes": str(_LOG_START_BYTES)}
    request = Request("GET", PODS.path(driver.ref.namespace, driver.name, "log"), query)
    with suppress(KubeError):
        async with client.transport.stream(request) as chunks:
            ports = map(int, _PORT_IN_LOG.findall(b"".join([chunk async for chunk in chunks])))
        return next((port for port in reversed(list(ports)) if port < 1 << 16), None)
    return None


def _declared_port(pod: Object) -> int | None:
    ports = (port for container in dig(pod, "spec", "containers") for port in container.get("ports") or ())
    return next((port["containerPort"] for port in ports if port.get("name") == _PORT_NAME), None)
