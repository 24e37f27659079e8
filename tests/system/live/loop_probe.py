"""Loaded into a triggerer, records each stall of its event loop and what went on meanwhile. Linux only.

Airflow's own warning says only that there was one.
"""

import asyncio
import collections
import gc
import json
import os
import re
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

SHORTEST_STALL_SECONDS = 0.03

_FILE_NAME = "stalls.jsonl"
_TICK_SECONDS = 0.01
_SAMPLE_SECONDS = 0.02
_WARNING = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+Z).*async thread was blocked for ([\d.]+) seconds")
_WARNING_TEXT = "async thread was blocked"


def install():
    """The loop runs in a fork of the process that calls this."""
    path, run_forever = Path(os.environ["AIRFLOW_HOME"], _FILE_NAME), asyncio.BaseEventLoop.run_forever

    def probed(loop):
        if threading.current_thread() is threading.main_thread():
            path.touch()
            _Probe(loop, path)
        run_forever(loop)

    asyncio.BaseEventLoop.run_forever = probed


class _Probe:
    def __init__(self, loop, path):
        self._loop, self._path = loop, path
        self._places, self._collecting_seconds, self._collecting_since = [], 0, None
        gc.callbacks.append(self._time_collection)
        threading.Thread(target=self._sample, daemon=True).start()
        self._tick(self._clocks())

    def _tick(self, before):
        now, places, self._places = self._clocks(), self._places, []
        spent = {name: round(now[name] - before[name], 3) for name in now}
        spent["seconds"] = round(spent["seconds"] - _TICK_SECONDS, 3)
        if spent["seconds"] > SHORTEST_STALL_SECONDS:
            stall = {"ended": time.time(), **spent, "places": dict(collections.Counter(places).most_common(3))}
            with self._path.open("a") as file:
                print(json.dumps(stall), file=file)
        self._loop.call_later(_TICK_SECONDS, self._tick, now)

    def _clocks(self):
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as statistics:
            runnable = int(statistics.read().split()[1]) / 1e9
        # After another thread's collection, the loop can run before that thread's callback does.
        now, since = time.monotonic(), self._collecting_since
        return {
            "seconds": now,
            "computing": time.thread_time(),
            "collecting_garbage": self._collecting_seconds + (0 if since is None else now - since),
            "waiting_for_a_processor": runnable,
        }

    def _time_collection(self, phase, info):
        if phase == "start":
            self._collecting_since = time.monotonic()
        elif self._collecting_since is not None:
            self._collecting_seconds += time.monotonic() - self._collecting_since
            self._collecting_since = None

    def _sample(self):
        while not self._loop.is_closed():
            time.sleep(_SAMPLE_SECONDS)
            self._places.append(_place(sys._current_frames()[threading.main_thread().ident]))


def _place(frame):
    """The function that runs, or the outermost module that is being imported."""
    place = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
    while frame is not None and frame.f_code is not asyncio.BaseEventLoop._run_once.__code__:
        if frame.f_code.co_name == "<module>":
            place = f"import {frame.f_globals.get('__name__')}"
        frame = frame.f_back
    return place


def stalls(airflow):
    return [json.loads(line) for line in (airflow.home / _FILE_NAME).read_text().splitlines()]


def warnings(airflow):
    """Each of Airflow's blocked-loop warnings, as text, with the stalls that it can have meant."""
    console, seen = "".join(map(airflow.console, airflow.triggerers)), stalls(airflow)
    found = _WARNING.findall(console)
    assert len(found) == console.count(_WARNING_TEXT), "The triggerer's console has another format."
    return [_explained(datetime.fromisoformat(at).timestamp(), float(seconds), seen) for at, seconds in found]


def describe(stall):
    return (
        f"{_clock(stall['ended'])} stalled for {stall['seconds']} s: {stall['computing']} s computing, "
        f"{stall['collecting_garbage']} s collecting garbage, "
        f"{stall['waiting_for_a_processor']} s waiting for a processor. Sampled in {stall['places']}"
    )


def _explained(at, seconds, seen):
    meanwhile = [each for each in seen if each["ended"] > at - seconds and each["ended"] - each["seconds"] < at]
    lines = map(describe, meanwhile) if meanwhile else ["The probe saw no stall."]
    return "\n    ".join([f"{_clock(at)} Airflow: blocked for {seconds} s", *lines])


def _clock(at):
    return datetime.fromtimestamp(at, UTC).strftime("%H:%M:%S.%f")[:-3]
