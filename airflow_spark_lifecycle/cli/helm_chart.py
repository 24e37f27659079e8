"""Finds the accounts of Airflow's official Helm chart by their labels, since their names vary with the release."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from airflow_spark_lifecycle.cli.accounts import SERVICE_ACCOUNTS, may
from airflow_spark_lifecycle.cli.roles import Account
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import Object, Resource, Selector, dig, labels_of

# The scheduler is a StatefulSet if it runs tasks and keeps their logs.
_WORKLOADS = (Resource("apps/v1", "deployments", "Deployment"), Resource("apps/v1", "statefulsets", "StatefulSet"))
_CHART = Selector({"tier": "airflow", "release": None, "component": None})


@dataclass(frozen=True, slots=True)
class Release:
    namespace: str
    name: str
    workers: Sequence[Account]
    """Every account that is known to run tasks."""
    triggerers: Sequence[Account]
    schedulers: Sequence[Account]
    has_unknown_workers: bool
    """Tasks may also run under an account that the chart didn't create."""

    def __str__(self) -> str:
        return f"{self.name} in namespace {self.namespace}"


async def find_releases(client: Client) -> list[Release]:
    """Finds the chart's releases, as far as these credentials may list their objects."""
    found: dict[tuple[str, str], list[Object]] = {}
    for resource in (SERVICE_ACCOUNTS, *_WORKLOADS):
        if await may(client, None, resource, "list"):
            for each in await client.list(resource, None, _CHART):
                found.setdefault((each["metadata"]["namespace"], labels_of(each)["release"]), []).append(each)
    return [read_release(namespace, name, objects) for (namespace, name), objects in sorted(found.items())]


def read_release(namespace: str, name: str, objects: Sequence[Object]) -> Release:
    def of(component: str) -> list[Object]:
        return [each for each in objects if labels_of(each)["component"] == component]

    def accounts(some: Iterable[Object]) -> list[Account]:
        return sorted({Account(namespace, _account_name(each)) for each in some})

    executors = {labels_of(each).get("executor") for each in of("scheduler")} - {None}
    local_schedulers = [each for each in of("scheduler") if "Local" in labels_of(each).get("executor", "")]
    return Release(
        namespace,
        name,
        workers=accounts([*of("worker"), *local_schedulers]),
        triggerers=accounts(of("triggerer")),
        schedulers=accounts(of("scheduler")),
        has_unknown_workers=not of("worker") and executors != {"LocalExecutor"},
    )


def _account_name(account_or_workload: Object) -> str:
    if pod := dig(account_or_workload, "spec", "template", "spec"):
        return str(pod.get("serviceAccountName") or "default")
    return str(account_or_workload["metadata"]["name"])
