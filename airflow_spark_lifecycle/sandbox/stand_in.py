"""What the stand-in node and controllers share."""

import argparse
import asyncio
import contextlib
import logging
import math
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import kubernetes

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import Object, annotations_of
from airflow_spark_lifecycle.kube.transport import HttpTransport

log = logging.getLogger(__name__)

FAULT_PREFIX = "sandbox.airflow-spark-lifecycle/"

Key = tuple[str, str]
"""A namespace and a name."""


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--kubeconfig", required=True)
    return parser


def client_for(kubeconfig: str) -> Client:
    def load() -> Any:
        configuration = kubernetes.client.Configuration()
        kubernetes.config.load_kube_config(kubeconfig, client_configuration=configuration, persist_config=False)
        return configuration

    return Client(HttpTransport(load))


def serve(kubeconfig: str, work: Callable[[Client], Awaitable[None]]) -> None:
    """Run `work` until SIGTERM or SIGINT."""

    async def main() -> None:
        client = client_for(kubeconfig)
        task = asyncio.ensure_future(work(client))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await task
        finally:
            await client.close()

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(main())


class Mirror:
    """A watched copy of some objects. `on_change(old, new)` gets None for one that came or went."""

    def __init__(self, on_change: Callable[[Object | None, Object | None], None]) -> None:
        self._on_change = on_change
        self.objects: dict[Key, Object] = {}
        self.listed = asyncio.Event()

    async def relist(self, pages: AsyncIterator[Object]) -> None:
        found = {key_of(obj): obj async for page in pages for obj in page["items"] or ()}
        for key in self.objects.keys() - found.keys():
            self.removed(self.objects[key])
        for obj in found.values():
            self.changed(obj)
        self.listed.set()

    def changed(self, obj: Object) -> None:
        old = self.objects.get(key_of(obj))
        if old and old["metadata"]["uid"] != obj["metadata"]["uid"]:
            self.removed(old)
            old = None
        self.objects[key_of(obj)] = obj
        self._on_change(old, obj)

    def removed(self, obj: Object) -> None:
        self.objects.pop(key_of(obj), None)
        self._on_change(obj, None)


def key_of(obj: Object) -> Key:
    return obj["metadata"]["namespace"], obj["metadata"]["name"]


def timestamp() -> str:
    return clock.now().strftime("%Y-%m-%dT%H:%M:%SZ")


def fault_is_set(obj: Object, name: str) -> bool:
    return annotations_of(obj).get(FAULT_PREFIX + name, "false").lower() != "false"


def fault_number(obj: Object, name: str, default: float = 0) -> float:
    text = annotations_of(obj).get(FAULT_PREFIX + name)
    if text is None:
        return default
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    log.warning("Ignoring %s%s=%r on %s/%s: not a number of zero or more", FAULT_PREFIX, name, text, *key_of(obj))
    return default
