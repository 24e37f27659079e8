"""A pytest plugin that writes a trace of each scenario that passes.

pytest tests/scenarios --tier cluster --namespace NAME -p tests.backends.recorder --record-to FOLDER
"""

import asyncio
import threading
from pathlib import Path

import pytest

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.kube.resources import EVENTS, JOBS, PODS, dig, labels_of
from airflow_spark_lifecycle.kube.watch import Scope, list_and_watch
from tests.backends import traces


def pytest_addoption(parser):
    parser.addoption("--record-to", type=Path, required=True, help="the folder for traces")


class _Recording:
    def __init__(self, kind, prefix, changes):
        self._kind, self._prefix, self._changes = kind, prefix, changes
        self.listed = threading.Event()

    async def relist(self, pages):
        for obj in [obj async for page in pages for obj in page["items"] or ()]:
            self.changed(obj)
        self.listed.set()

    def changed(self, obj):
        self._note(obj, traces.trimmed(self._kind, obj))

    def removed(self, obj):
        self.changed(obj)
        self._note(obj, None)

    def _note(self, obj, kept):
        matters = {"Pod": labels_of(obj).get("spark-role") == "driver", "Event": obj.get("reason") == "Killing"}
        if matters.get(self._kind, True) and obj["metadata"]["name"].startswith(self._prefix):
            at = clock.now().format("YYYY-MM-DDTHH:mm:ss.SS[Z]")
            self._changes.append(
                (int(dig(obj, "metadata", "resourceVersion")), at, self._kind, obj["metadata"]["uid"], kept)
            )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    world = item.funcargs.get("world")
    if world is None:
        return (yield)
    changes, watches = [], []
    for resource in (world.resource, PODS, JOBS, EVENTS):
        recording = _Recording(resource.kind, world.name, changes)
        watching = list_and_watch(world.client, Scope(resource, world.namespace), recording)
        watches.append(asyncio.run_coroutine_threadsafe(watching, world._loop))
        assert recording.listed.wait(60)
    try:
        result = yield
    finally:
        for watch in watches:
            watch.cancel()
    # One etcd numbers the versions of every kind, which gives the order that separate watches lose.
    in_order = [change[1:] for change in sorted(changes, key=lambda change: change[0])]
    variant = [value for value in item.callspec.params.values() if isinstance(value, str)]
    backend = item.callspec.params["backend"]
    name = "-".join([item.originalname.removeprefix("test_"), *(each for each in variant if each != backend)])
    if in_order:
        traces.write(item.config.option.record_to / backend / f"{name}.jsonl", in_order)
    return result
