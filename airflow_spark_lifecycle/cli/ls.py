"""`spark-lifecycle ls`: lists the applications that tasks created."""

from __future__ import annotations

import argparse
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.cli import output
from airflow_spark_lifecycle.cli.connection import connect
from airflow_spark_lifecycle.executors.executor import Executor, Phase, read_executor
from airflow_spark_lifecycle.executors.tracker import ExecutorAnnotation
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import PODS, Selector, labels_of
from airflow_spark_lifecycle.model.metadata_keys import EXECUTOR_LABELS, SUBMISSION_LABEL
from airflow_spark_lifecycle.model.stored import Json, Time, decode, format_time
from airflow_spark_lifecycle.sweeper.inventory import take_inventory
from airflow_spark_lifecycle.sweeper.plan import SweepTarget

_AGE_UNITS = (("d", 86400), ("h", 3600), ("m", 60))

_Executors: TypeAlias = Mapping[tuple[str, str | None], Sequence[Executor]]
"""By namespace and submission."""


def run(args: argparse.Namespace) -> int:
    connection = connect(args)
    found = connection.run(lambda cluster: take_inventory(cluster.client, connection.namespace, connection.api_groups))
    for warning in found.warnings:
        output.print_problem("warning", warning)
    executors = connection.run(lambda cluster: _executors(cluster.client, connection.namespace))
    items = sorted(found.targets, key=lambda item: (item.target.namespace, item.target.name))
    if args.json:
        output.print_json([_as_json(item, executors) for item in items])
    elif items:
        headings = ("NAMESPACE", "NAME", "TASK", "RUN", "STATE", "EXECUTORS", "RECORD", "HOLDS", "AGE")
        output.print_table(headings, (_as_row(item, executors) for item in items))
    else:
        scope = f"namespace {connection.namespace}" if connection.namespace else "the cluster"
        print(f"Nothing of ours is in {scope}.")
    return 0


async def _executors(client: Client, namespace: str | None) -> _Executors:
    found = defaultdict[tuple[str, str | None], list[Executor]](list)
    for pod in await client.list(PODS, namespace, Selector({SUBMISSION_LABEL: None, **EXECUTOR_LABELS})):
        found[pod["metadata"]["namespace"], labels_of(pod)[SUBMISSION_LABEL]].append(read_executor(pod))
    return found


def _counts(item: SweepTarget, executors: _Executors) -> dict[str, int]:
    """Counts executors by state. Spark deletes a lost one, so those come from the driver's annotation."""
    phases = [each.phase for each in executors.get((item.target.namespace, item.target.submission), ())]
    annotations = filter(
        None, (decode(driver.executors_annotation, ExecutorAnnotation.from_json) for driver in item.drivers)
    )
    counts = {phase.value: phases.count(phase) for phase in (Phase.RUNNING, Phase.STARTING, Phase.UNSCHEDULED)}
    return {**counts, "lost": sum(sum(each.report.lost.values()) for each in annotations)}


def _as_json(item: SweepTarget, executors: _Executors) -> Json:
    application = item.application
    return {
        "namespace": item.target.namespace,
        "name": item.target.name,
        "api_version": item.target.api_version,
        "task": item.task and item.task.to_json(),
        "state": application and application.status.state,
        "remarks": _remarks(item),
        "record": _recorded_state(item),
        "holds": _finalizers(item),
        "drivers": [driver.name for driver in item.drivers],
        "executors": _counts(item, executors),
        "deadline": format_time(application.try_token.deadline) if application and application.try_token else None,
        "created_at": format_time(_created_at(item)),
    }


def _as_row(item: SweepTarget, executors: _Executors) -> list[str]:
    task, remarks = item.task, ", ".join(_remarks(item))
    state = item.application.status.state or "new" if item.application else item.pods[0].phase
    return [
        item.target.namespace,
        item.target.name,
        f"{task.dag_id}.{task.task_id}{f'[{task.map_index}]' if task.map_index >= 0 else ''}" if task else "-",
        task.run_id if task else "-",
        f"{state} ({remarks})" if remarks else state,
        ", ".join(f"{count} {what}" for what, count in _counts(item, executors).items() if count) or "-",
        _recorded_state(item) or "-",
        ", ".join(_finalizers(item)) or "-",
        _age(_created_at(item)),
    ]


def _remarks(item: SweepTarget) -> list[str]:
    application = item.application
    if item.deployment is None:
        return ["not ours"]
    if application is None:
        return ["no application"]
    remarks = {
        "handed over": application.origin is not None and application.origin.handed_over,
        "kept": application.is_kept,
        "deleting": application.deleting,
    }
    return [remark for remark, is_so in remarks.items() if is_so]


def _recorded_state(item: SweepTarget) -> str | None:
    if item.application is None:
        return None
    record = item.application.record
    end_states = [attempt.end_state for attempt in record.attempts]
    end_state = next(
        (each for each in end_states if each.succeeded), record.stop or (end_states[-1] if end_states else None)
    )
    return end_state.state.value if end_state else None


def _finalizers(item: SweepTarget) -> list[str]:
    on_application = ["application"] if item.application and item.application.held else []
    return on_application + ["driver" for driver in item.drivers if driver.held]


def _created_at(item: SweepTarget) -> Time:
    return item.application.created_at if item.application else min(pod.created_at for pod in item.pods)


def _age(since: Time) -> str:
    seconds = max(0, int(clock.now().timestamp() - since.timestamp()))
    return next((f"{seconds // size}{unit}" for unit, size in _AGE_UNITS if seconds >= 2 * size), f"{seconds}s")
