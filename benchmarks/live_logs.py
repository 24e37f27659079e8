"""Dozens of live logs and one huge one, through the real tasks of a live Airflow into its task log files."""

import asyncio
import collections
import contextlib
import dataclasses
import statistics
import threading
import time

import psutil

from benchmarks.common import load, require, say
from tests.system.live import logs, loop_probe, many

_BURSTS, _BURST_LINES = 10, 40
_SMALL_LINES = 1 + _BURSTS * _BURST_LINES
_BIG_LINE_BYTES = 1000
_STALLED_SECONDS = 60
_SAMPLE_SECONDS = 0.25
# Without an interval, the peer shows nothing while it is deferred.
_PEER = {
    "kind": "airflow.providers.cncf.kubernetes.operators.spark_kubernetes:SparkKubernetesOperator",
    "logging_interval": 5,
    "as_admin": True,
}


async def measure(sizes):
    figures = {"logs": sizes.logs, "big_log_megabytes": sizes.big_log_megabytes}
    for who, arguments in (("ours", {}), ("peer", _PEER)):
        say(f"Starting Airflow and {sizes.logs + 1} tasks ({who}).")
        figures[who] = await asyncio.to_thread(_trial, sizes, arguments)
    return figures


def _trial(sizes, arguments):
    written = [sizes.big_log_megabytes * 10**6 // _BIG_LINE_BYTES, *[_SMALL_LINES] * sizes.logs]
    big = logs.numbered(written[0] - 1, first=2, line_bytes=_BIG_LINE_BYTES)
    small = "; sleep 3; ".join(logs.numbered(_BURST_LINES, first=2 + each * _BURST_LINES) for each in range(_BURSTS))
    with many.gate() as begin, many.gate() as end:
        scripts = [f"{logs.numbered(1)}; {begin}; {words}; {end}" for words in (big, *[small] * sizes.logs)]
        with many.running(scripts, **arguments) as run:
            run.await_first_lines()
            say(f"Relaying {sum(written):,} lines.")
            with _Memory(run) as memory:
                began = time.time()
                begin.open()
                # Until then the drivers live, so that the triggerer carries these logs, and not the workers.
                _await_small_logs(run)
                busiest = load()
                end.open()
                states = run.await_end()
                seconds = time.time() - began
            require(states == {"success": run.count}, f"Not every task succeeded: {states}")
            stalls = loop_probe.stalls(run.airflow)
            return {
                **_lines(run, written),
                **memory.figures(),
                "seconds": seconds,
                "stall_while_starting": _longest(each for each in stalls if each["ended"] < began),
                "stall": _longest(each for each in stalls if each["ended"] >= began),
                "warnings": loop_probe.warnings(run.airflow),
                "load": busiest,
            }


def _await_small_logs(run):
    behind, most, progress_at = set(range(1, run.count)), collections.Counter(), time.monotonic()
    while behind and time.monotonic() - progress_at < _STALLED_SECONDS:
        time.sleep(3)
        for index in list(behind):
            if (shown := max(logs.numbers(*run.log_files(index)))) > most[index]:
                most[index], progress_at = shown, time.monotonic()
            if shown == _SMALL_LINES:
                behind.remove(index)


def _lines(run, written):
    faults, shown, by_triggerer = collections.Counter(), 0, 0
    for index, lines in enumerate(written):
        paths = run.log_files(index)
        faults.update(dataclasses.asdict(logs.faults(paths, lines)))
        shown += len(set(logs.numbers(*paths)))
        by_triggerer += len(logs.numbers(*paths[:-1]))
    return {"written": sum(written), "shown": shown, "shown_by_triggerer": by_triggerer, **faults}


def _longest(stalls):
    return max(stalls, key=lambda each: each["seconds"], default=None)


class _Memory:
    """Samples the resident memory of the triggerer's processes, and of each task's process."""

    def __init__(self, run):
        self._run, self._triggerer = run, run.airflow.family(run.airflow.triggerers[0])
        self._before = self._peak = self._of_triggerer()
        self._task_peaks = collections.Counter()
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._sample)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stopped.set()
        self._thread.join()

    def figures(self):
        small = statistics.median(peak for index, peak in self._task_peaks.items() if index)
        require(self._task_peaks[0], "The big log's worker was never sampled.")
        return {"triggerer_growth": self._peak - self._before, "worker_growth": max(self._task_peaks[0] - small, 0)}

    def _of_triggerer(self):
        return sum(process.memory_info().rss for process in self._triggerer)

    def _sample(self):
        while not self._stopped.wait(_SAMPLE_SECONDS):
            self._peak = max(self._peak, self._of_triggerer())
            for row in self._run.rows():
                if row["state"] == "running":
                    with contextlib.suppress(psutil.NoSuchProcess):
                        now = psutil.Process(row["pid"]).memory_info().rss
                        self._task_peaks[row["map_index"]] = max(self._task_peaks[row["map_index"]], now)
