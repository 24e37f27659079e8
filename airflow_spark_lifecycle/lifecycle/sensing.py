"""Joins an application that another task, or someone else, submitted."""

from __future__ import annotations

from dataclasses import dataclass, replace

from airflow_spark_lifecycle.backends.registry import backend_for
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.errors import NotFound
from airflow_spark_lifecycle.kube.resources import PODS, Selection
from airflow_spark_lifecycle.lifecycle import needs, reads
from airflow_spark_lifecycle.lifecycle.journal import SILENT, Journal
from airflow_spark_lifecycle.lifecycle.monitor import Monitor
from airflow_spark_lifecycle.model import marks
from airflow_spark_lifecycle.model.assignment import Assignment, OnKill, Role, Target
from airflow_spark_lifecycle.model.driver import read_driver
from airflow_spark_lifecycle.model.selection import select_driver, why_passed_over
from airflow_spark_lifecycle.model.terms import Terms
from airflow_spark_lifecycle.model.verdict import Over

_FOR_HANDED_OVER = {None: OnKill.STOP_UNLESS_CLEARED, True: OnKill.STOP, False: OnKill.LEAVE}


@dataclass(frozen=True, slots=True)
class Wishes:
    hold: bool = False
    stop_on_kill: bool | None = None
    logs: bool = False


async def assign(cluster: Cluster, target: Target, wishes: Wishes) -> Assignment:
    """Decide our part, and check that we may play it."""
    application = await reads.get_application(cluster.client, target)
    origin = application.origin if application else None
    target = application.target if application else target
    if application and origin and origin.handed_over and application.finalized_at is None:
        assignment = Assignment(target, Role.OWNER, origin.terms, on_kill=_FOR_HANDED_OVER[wishes.stop_on_kill])
    else:
        # Another task's application is held by that task, or not at all.
        hold = wishes.hold and origin is None
        on_kill = OnKill.STOP if wishes.stop_on_kill and application else OnKill.LEAVE
        assignment = Assignment(target, Role.KEEPER if hold else Role.OBSERVER, Terms(hold=hold), on_kill=on_kill)
    role = Role.OWNER if wishes.stop_on_kill else assignment.role
    await needs.require(
        cluster, target.namespace, needs.to_wait(backend_for(target.api_version), role, logs=wishes.logs)
    )
    return assignment


async def poke(cluster: Cluster, assignment: Assignment, journal: Journal) -> bool:
    """Whether it is over. If so nothing has been released yet, so that a wait can still show the log."""
    if isinstance(await Monitor(cluster, replace(assignment, role=Role.OBSERVER), SILENT).look(), Over):
        return True
    return isinstance(await Monitor(cluster, assignment, journal).look(), Over)


async def find_driver(client: Client, namespace: str, labels: Selection, journal: Journal) -> str:
    selection = Selection({**labels.labels, **marks.DRIVER_LABELS})
    drivers = [read_driver(pod) for pod in await client.list(PODS, namespace, selection)]
    chosen = select_driver(drivers)
    if chosen is None:
        raise NotFound(f"No pod in namespace {namespace} has the labels {selection.query()['labelSelector']}.")
    for other in drivers:
        if other is not chosen:
            journal.note(f"Not following driver {other.name}: {why_passed_over(other, chosen)}.")
    return chosen.name
