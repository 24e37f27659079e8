"""Hundreds of live logs and one huge one, from the sandbox's node through the API server to one triggerer."""

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

from airflow_spark_lifecycle.kube.resources import PODS, dig
from benchmarks.common import load, require, say, stage_in
from benchmarks.contenders.pipe import contender
from tests.support.sandbox import sandbox
from tests.support.stage import in_parallel

_BURSTS, _BURST_LINES, _SMALL_LINE_BYTES = 10, 40, 120
_BIG_LINE_BYTES = 1000
_STALLED_SECONDS = 60


async def measure(sizes):
    big_lines = sizes.big_log_megabytes * 10**6 // _BIG_LINE_BYTES
    expected = big_lines + sizes.logs * _BURSTS * _BURST_LINES + sizes.logs + 1
    bursts = (_numbered(each * _BURST_LINES + 2, _BURST_LINES, _SMALL_LINE_BYTES) for each in range(_BURSTS))
    with _one_core_set_aside() as core, sandbox(controllers=()) as running, _gate() as begin, _gate() as end:
        async with stage_in(running) as stage, contender("triggerer", running) as triggerer:
            await triggerer.call("move_to", core=core)
            say(f"Starting {sizes.logs + 1} drivers.")
            jobs = await stage.start_many(sizes.logs, script=f"echo 1; {begin}; {'; sleep 3; '.join(bursts)}; {end}")
            jobs.append(await stage.start("big", f"echo 1; {begin}; {_numbered(2, big_lines, _BIG_LINE_BYTES)}; {end}"))
            await _until_running(stage)
            await triggerer.call("start_watchdog")
            triggers = [each.trigger_arguments() for each in jobs]
            await triggerer.call("start", who="ours", triggers=triggers, get_logs=True)
            # Every stream is open by then. What is written before that is a replay, which is bounded on purpose.
            await _until_relayed(triggerer, len(jobs))
            say(f"Relaying {expected:,} lines.")
            begin.open()
            readings = await _until_relayed(triggerer, expected)
            busiest = load()
            await in_parallel(stage.conclude, jobs)
            end.open()
            events = await triggerer.call("events", names=[each.name for each in jobs])
            blocked, total = await triggerer.call("stop_watchdog"), await triggerer.call("logs")
    require({event["status"] for event in events} == {"success"}, "A trigger did not report success.")
    # By then every stream is open and has its buffers.
    later = [each["memory"] for each in readings if each["log_bytes"] >= total["log_bytes"] / 10]
    return {
        "logs": sizes.logs,
        "big_log_megabytes": sizes.big_log_megabytes,
        "expected_lines": expected,
        **{key: total[key] for key in ("lines", "misplaced", "log_bytes")},
        "seconds": readings[-1]["at"] - readings[0]["at"],
        "cpu_seconds": readings[-1]["cpu"] - readings[0]["cpu"],
        "memory_after_a_tenth": later[0],
        "memory_peak": max(later),
        **blocked,
        "load": busiest,
    }


@contextlib.contextmanager
def _one_core_set_aside():
    """The drivers are processes here, and hundreds of them would keep the triggerer off the processor."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores - {max(cores)} or cores)
    try:
        yield max(cores)
    finally:
        os.sched_setaffinity(0, cores)


def _numbered(first, count, line_bytes):
    return f"seq -f '%09.0f {'x' * (line_bytes - 11)}' {first} {first + count - 1}"


async def _until_running(stage):
    async with asyncio.timeout(600):
        while True:
            if all(dig(pod, "status", "phase") == "Running" for pod in await stage.client.list(PODS, stage.namespace)):
                return
            await asyncio.sleep(1)


async def _until_relayed(triggerer, expected):
    readings = [progress := await triggerer.call("logs")]
    while readings[-1]["lines"] < expected and readings[-1]["at"] - progress["at"] < _STALLED_SECONDS:
        await asyncio.sleep(0.25)
        readings.append(await triggerer.call("logs"))
        progress = readings[-1] if readings[-1]["lines"] > progress["lines"] else progress
    return readings


class _Gate:
    """As text, a shell command that waits, at no cost, until the gate is opened."""

    def __init__(self, pipe, stack):
        self._pipe, self._stack = pipe, stack

    def __str__(self):
        return f": < {self._pipe}"

    def open(self):
        self._stack.callback(os.close, os.open(self._pipe, os.O_RDWR))


@contextlib.contextmanager
def _gate():
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.mkfifo(pipe := Path(folder) / "gate")
        yield _Gate(pipe, stack)
