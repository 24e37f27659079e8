"""`spark-lifecycle sweep`: cleans up what tasks left behind, once or continuously."""

from __future__ import annotations

import argparse
import asyncio
import json
import logging
import signal
import sys
from contextlib import suppress

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.cli import output
from airflow_spark_lifecycle.cli.connection import Connection, connect
from airflow_spark_lifecycle.kube.client import DEFAULT_TIMEOUT_SECONDS
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.sweeper.plan import SweepPolicy
from airflow_spark_lifecycle.sweeper.run import SweepEntry, sweep
from airflow_spark_lifecycle.sweeper.watch import keep_sweeping


def run(args: argparse.Namespace) -> int:
    connection = connect(args)
    policy = SweepPolicy(
        connection.namespace, connection.deployment_id, args.retention, args.dry_run, connection.api_groups
    )
    if args.watch:
        return _watch(connection, policy, as_json=args.json)
    report = connection.run(lambda cluster: sweep(cluster, policy))
    for warning in report.warnings:
        output.print_problem("warning", warning)
    if args.json:
        output.print_json(report.to_json())
    else:
        if report.entries:
            rows = [
                (
                    entry.target.namespace,
                    entry.target.name,
                    entry.action or "-",
                    entry.reason,
                    output.cell(entry.error, "red") if entry.error else "due" if policy.dry_run else "done",
                )
                for entry in report.entries
            ]
            output.print_table(("NAMESPACE", "NAME", "ACTION", "BECAUSE", "RESULT"), rows)
        print(report.summary())
    return 1 if report.failures else 0


def _watch(connection: Connection, policy: SweepPolicy, *, as_json: bool) -> int:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_OneLine())
    # Show the client's warnings too, because they are the only sign of an API outage.
    log = logging.getLogger("airflow_spark_lifecycle")
    log.handlers, log.propagate = [handler], False
    for each in (log, log.getChild("kube")):
        each.setLevel(logging.INFO)

    def print_entry(entry: SweepEntry) -> None:
        if as_json:
            print(json.dumps({"time": _now(), "dry_run": policy.dry_run, **entry.to_json()}), flush=True)
        else:
            print(_now(), output.printable(f"{entry}{' (dry run)' if policy.dry_run else ''}"), flush=True)

    async def until_terminated(cluster: Cluster) -> None:
        sweeping = asyncio.create_task(keep_sweeping(cluster, policy, TaskLog(log), print_entry))
        # As a container's first process it would otherwise ignore the signal.
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, sweeping.cancel)
        await sweeping

    with suppress(asyncio.CancelledError):
        connection.run(until_terminated, DEFAULT_TIMEOUT_SECONDS)
    return 0


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{_now()} {record.levelname} {output.printable(record.getMessage())}"


def _now() -> str:
    return clock.now().replace(microsecond=0).to_iso8601_string()
