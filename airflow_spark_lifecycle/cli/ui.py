"""`spark-lifecycle ui`: opens a running job's Spark UI through a port-forward on loopback."""

from __future__ import annotations

import argparse
import asyncio
import json
import sys
import webbrowser
from contextlib import suppress

from airflow_spark_lifecycle.cli.connection import connect
from airflow_spark_lifecycle.cli.output import CommandError
from airflow_spark_lifecycle.cli.port_forward import LOOPBACK, LocalPort, PodPort
from airflow_spark_lifecycle.cli.ui_driver import find_ui
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.server_access import loading_credentials
from airflow_spark_lifecycle.model.driver import Driver, read_driver

_ANSWER_SECONDS = 20
_POLL_SECONDS = 2
# Someone is reading the pages, so a short outage must not end the command.
_OUTAGE_SECONDS = 120


def run(args: argparse.Namespace) -> int:
    try:
        local = LocalPort(args.port)
    except OSError as error:
        problem = f"Can't listen on {LOOPBACK}:{args.port}: {error.strerror}. Give another --port, or none."
        raise CommandError(problem) from None
    with local:
        _forward(local, args)
    return 0


def _forward(local: LocalPort, args: argparse.Namespace) -> None:
    connection = connect(args)
    namespace = connection.namespace or "default"
    driver, port = connection.run(lambda cluster: find_ui(cluster.client, namespace, args.name, connection.api_groups))
    with loading_credentials():
        target = PodPort(connection.load(), namespace, driver.name, port)
    if not _answers(target):
        raise CommandError(
            f"Nothing answers on port {port} of driver {driver.name}. "
            "Spark is still starting or has been stopped, or the job's code has set spark.ui.enabled to false."
        )
    url = f"http://{LOOPBACK}:{local.server_address[1]}/"
    with local.forwarding_to(target):
        print(json.dumps({"url": url, "namespace": namespace, "driver": driver.name}) if args.json else url, flush=True)
        print(f"Forwarding to port {port} of driver {driver.name}. Press Ctrl-C to stop.", file=sys.stderr)
        if not args.no_browser:
            webbrowser.open(url)
        connection.run(lambda cluster: _until_ended(cluster.client, driver), _OUTAGE_SECONDS)
    print(f"Driver {driver.name} has ended.", file=sys.stderr)


def _answers(target: PodPort) -> bool:
    with target.connect() as remote, suppress(OSError):
        remote.settimeout(_ANSWER_SECONDS)
        remote.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
        return bool(remote.recv(1))
    return False


async def _until_ended(client: Client, driver: Driver) -> None:
    while True:
        pod = await client.reread(driver.ref)
        if pod is None or read_driver(pod).ended:
            return
        await asyncio.sleep(_POLL_SECONDS)
