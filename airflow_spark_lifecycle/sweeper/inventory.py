"""Lists every object with our labels or finalizers, and groups them by application."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from airflow_spark_lifecycle.backends.protocol import Backend
from airflow_spark_lifecycle.backends.registry import (
    NATIVE,
    OPERATORS,
    backend_for,
    backend_of,
    operators_with,
    versions_of,
)
from airflow_spark_lifecycle.kube.api_errors import Forbidden, NoSuchResource
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.permissions import Permission
from airflow_spark_lifecycle.kube.resources import NAMESPACES, PODS, Object, Request, Selector, finalizers_of, labels_of
from airflow_spark_lifecycle.lifecycle import api
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.application import Application
from airflow_spark_lifecycle.model.driver import Driver
from airflow_spark_lifecycle.model.observed_state import belongs
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef
from airflow_spark_lifecycle.sweeper.plan import SweepTarget

Key: TypeAlias = tuple[str, str]
"""A namespace, and a submission of ours or the UID of someone else's driver."""

OURS = Selector({metadata_keys.DEPLOYMENT_LABEL: None, metadata_keys.SUBMISSION_LABEL: None})
DRIVERS = Selector(metadata_keys.DRIVER_LABELS)


@dataclass(frozen=True, slots=True)
class ObjectSummary:
    """The fields of one object that the sweeper needs. A native driver is both a pod and an application."""

    key: Key
    uid: str
    deployment: str | None
    backend: Backend
    application_name: str
    application: Application | None = None
    pod: Driver | None = None
    is_driver: bool = False
    task_key: str | None = None


@dataclass(frozen=True, slots=True)
class Source:
    """One list to read, or to watch."""

    operator: Backend | None
    """The backend whose applications it lists. None for pods."""
    selector: Selector

    def versions(self) -> Sequence[Backend]:
        """The backends of this kind's versions. The first that the cluster serves is the one to use."""
        return versions_of(self.operator or NATIVE)

    def summarize(self, backend: Backend, obj: Object) -> ObjectSummary | None:
        if self.operator is not None:
            return _summarize_application(backend, obj)
        is_held_for_a_sensor = metadata_keys.DRIVER_FINALIZER in finalizers_of(obj) and not OURS.matches(obj)
        return _summarize_pod(obj) if self.selector is OURS or is_held_for_a_sensor else None


POD_SOURCES = (Source(None, OURS), Source(None, DRIVERS))


def application_sources(api_groups: Iterable[str]) -> list[Source]:
    return [Source(operator, OURS) for operator in operators_with(api_groups)]


@dataclass(slots=True)
class Inventory:
    targets: list[SweepTarget] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What could not be read."""


async def take_inventory(client: Client, namespace: str | None, api_groups: Iterable[str]) -> Inventory:
    found, by_key = Inventory(), dict[Key, list[ObjectSummary]]()

    async def read(source: Source) -> None:
        try:
            backend, objects = await _list_served(client, source.versions(), namespace, source.selector)
        except NoSuchResource:
            return
        except Forbidden as error:
            if source.operator is None:
                raise
            found.warnings.append(f"Skipping {source.operator.resource}: {error}")
            return
        for obj in objects:
            try:
                if summary := source.summarize(backend, obj):
                    by_key.setdefault(summary.key, []).append(summary)
            except Exception as error:
                found.warnings.append(unreadable(obj, error))

    # Pods first: one whose application is then missing has lost it, and was not just created.
    for source in POD_SOURCES:
        await read(source)
    of_pods = {
        each.backend.resource.api_version for some in by_key.values() for each in some if each.backend is not NATIVE
    }
    await asyncio.gather(*map(read, application_sources([*api_groups, *sorted(of_pods)])))
    found.targets = [swept for key in sorted(by_key) for swept in targets_of(by_key[key])]
    return found


def unreadable(obj: Object, error: Exception) -> str:
    return f"Skipping {obj['metadata']['namespace']}/{obj['metadata']['name']}, which makes no sense: {error!r}"


def targets_of(summaries: Sequence[ObjectSummary]) -> Iterator[SweepTarget]:
    """Groups objects with one key by application. There are several only if one was copied with its labels."""
    drivers = [each.pod for each in summaries if each.pod and each.is_driver]
    others = [each.pod for each in summaries if each.pod and not each.is_driver]
    for each in summaries:
        if each.application is not None:
            yield SweepTarget(
                each.application.target, each.deployment, each.application, drivers, others, task_key=each.task_key
            )
    if summaries and not any(each.application for each in summaries):
        best = max(summaries, key=lambda each: (each.is_driver, each.backend.resource != PODS))
        (namespace, key), api_version = best.key, best.backend.resource.api_version
        target = ApplicationRef(api_version, namespace, best.application_name, api.NO_UID, best.deployment and key)
        yield SweepTarget(target, best.deployment, None, drivers, others, task_key=best.task_key)


async def reread(cluster: Cluster, swept: SweepTarget) -> SweepTarget | None:
    """Reads the objects again, as must be done before any write. Returns None if nothing is left."""
    pods = [_summarize_pod(pod) for pod in await _reread_pods(cluster.client, swept)]
    fresh = next(targets_of(pods), None)
    known = swept if swept.application is not None else fresh
    if known is not None and not any(pod.application for pod in pods):
        try:
            if application := await _find_application(cluster, known, pods):
                fresh = next(targets_of([application, *pods]))
        except NoSuchResource:
            return fresh and replace(fresh, kind_is_served=False)
    if fresh and fresh.application and fresh.application.deleting:
        return replace(fresh, namespace_is_ending=await is_ending(cluster, swept.target.namespace))
    return fresh


async def _reread_pods(client: Client, swept: SweepTarget) -> Iterable[Object]:
    if swept.deployment is not None:
        return await api.list_pods(client, swept.target, None)
    return filter(None, [await client.reread(driver.ref) for driver in swept.drivers])


async def _find_application(
    cluster: Cluster, swept: SweepTarget, pods: Sequence[ObjectSummary]
) -> ObjectSummary | None:
    client, target = cluster.client, swept.target
    kind = backend_for(target.api_version)
    if kind.resource == PODS:
        # No operator has put its label on these pods, but a submit pod may have none.
        return None if swept.application else await _find_by_label(cluster, target, OPERATORS)
    # By name, so that an application which has lost our labels isn't taken to be gone.
    backend, objects = await _list_served(client, versions_of(kind), target.namespace, Selector.named(target.name))
    for obj in objects:
        found = _summarize_application(backend, obj)
        if found.application is not None and _is_the_one(found.application, swept, pods):
            return replace(found, deployment=found.deployment if swept.deployment else None)
    return None if swept.application else await _find_by_label(cluster, target, [kind])


async def _find_by_label(
    cluster: Cluster, target: ApplicationRef, operators: Iterable[Backend]
) -> ObjectSummary | None:
    """Finds the application among these operators'. Raises if one that is installed may not be listed."""
    if target.submission is None:
        return None
    selector, refusal = Selector({metadata_keys.SUBMISSION_LABEL: target.submission}), None
    for operator in operators:
        try:
            backend, objects = await _list_served(cluster.client, versions_of(operator), target.namespace, selector)
        except NoSuchResource:
            continue
        except Forbidden as error:
            # The API server refuses before it looks at whether the kind exists.
            if any([await is_served(cluster.client, each) for each in versions_of(operator)]):
                refusal = error
            continue
        if objects:
            return _summarize_application(backend, objects[0])
    if refusal is not None:
        raise refusal
    return None


async def is_served(client: Client, backend: Backend) -> bool:
    """Asks discovery, which every account may read."""
    try:
        found = await client.request(Request("GET", f"/apis/{backend.resource.api_version}"))
    except NoSuchResource:
        return False
    return any(each["name"] == backend.resource.plural for each in found["resources"])


def _is_the_one(application: Application, swept: SweepTarget, pods: Sequence[ObjectSummary]) -> bool:
    if swept.target.uid == application.ref.uid:
        return True
    if swept.deployment is not None and application.submission is not None:
        return application.submission == swept.target.submission
    drivers = (replace(each.pod, submission=None) for each in pods if each.pod and each.is_driver)
    if swept.deployment is not None and application.origin is None:
        # Without our labels, it only shares the name, unless it owns the driver.
        return any(application.ref.uid in driver.application_uids for driver in drivers)
    return any(belongs(driver, application.target, application) for driver in drivers)


async def _list_served(
    client: Client, versions: Sequence[Backend], namespace: str | None, selector: Selector
) -> tuple[Backend, Sequence[Object]]:
    for backend in versions[:-1]:
        with suppress(NoSuchResource):
            return backend, await client.list(backend.resource, namespace, selector)
    return versions[-1], await client.list(versions[-1].resource, namespace, selector)


async def is_ending(cluster: Cluster, namespace: str) -> bool:
    # An account that has only a Role can't ask, and would lose that Role with the namespace.
    if await cluster.permissions.missing(namespace, Permission.on(NAMESPACES, "get")):
        return False
    found = await cluster.client.get(NAMESPACES, None, namespace)
    return found is None or "deletionTimestamp" in found["metadata"]


def _summarize(backend: Backend, obj: Object, application_name: str) -> ObjectSummary:
    metadata, labels = obj["metadata"], labels_of(obj) if OURS.matches(obj) else {}
    key = metadata["namespace"], labels.get(metadata_keys.SUBMISSION_LABEL, metadata["uid"])
    deployment, task_key = labels.get(metadata_keys.DEPLOYMENT_LABEL), labels.get(metadata_keys.TASK_LABEL)
    return ObjectSummary(key, metadata["uid"], deployment, backend, application_name, task_key=task_key)


def _summarize_application(backend: Backend, obj: Object) -> ObjectSummary:
    return replace(_summarize(backend, obj, obj["metadata"]["name"]), application=api.as_application(backend, obj))


def _summarize_pod(pod: Object) -> ObjectSummary:
    backend, is_driver = backend_of(pod), DRIVERS.matches(pod)
    if is_driver and backend.resource == PODS:
        summary = _summarize_application(backend, pod)
    else:
        summary = _summarize(backend, pod, backend.application_of(pod) or pod["metadata"]["name"])
    return replace(summary, pod=api.as_driver(backend, pod), is_driver=is_driver)
