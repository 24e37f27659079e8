"""Loaded into a triggerer, says whose step held up its event loop. Airflow's own warning can't.

A step's time leaves out the time that it waited for a processor, so a busy machine accuses nobody. Linux only.
"""

import asyncio
import collections
import json
import os
import sys
import threading
import time
from pathlib import Path

THRESHOLD_SECONDS = 0.2  # Airflow's.
FILE_NAME = "slow-steps.jsonl"

_SAMPLE_SECONDS = 0.05
_TRIGGER_MODULE = "airflow_spark_lifecycle.triggers.spark_application"


def _own_time():
    with open("/proc/thread-self/schedstat", "rb", buffering=0) as statistics:
        return time.monotonic() - int(statistics.read().split()[1]) / 1e9


def install():
    run_step, path = asyncio.Handle._run, Path(os.environ["AIRFLOW_HOME"], FILE_NAME)
    places = collections.Counter()

    def sample():
        while True:
            time.sleep(_SAMPLE_SECONDS)
            frame = sys._current_frames()[threading.main_thread().ident]
            places[f"{frame.f_globals['__name__']}.{frame.f_code.co_qualname}"] += 1

    def timed(handle):
        if threading.current_thread() is not threading.main_thread():
            return run_step(handle)
        task, had_trigger = getattr(handle._callback, "__self__", None), _TRIGGER_MODULE in sys.modules
        places.clear()
        began, cpu = _own_time(), time.thread_time()
        run_step(handle)
        seconds, cpu = _own_time() - began, time.thread_time() - cpu
        if seconds > THRESHOLD_SECONDS:
            step = task.get_coro().__qualname__ if isinstance(task, asyncio.Task) else "a callback"
            if not had_trigger and _TRIGGER_MODULE in sys.modules:
                step = "importing the trigger"
            seen = collections.Counter(dict(places))
            place = max(seen, key=seen.get, default=None)
            found = {"seconds": round(seconds, 2), "cpu": round(cpu, 2), "step": step, "mostly in": place}
            with path.open("a") as file:
                print(json.dumps({**found, "ours": _is_ours(step) and not _waits_for_the_log(place, cpu)}), file=file)
        return None

    asyncio.Handle._run = timed
    os.register_at_fork(after_in_child=lambda: threading.Thread(target=sample, daemon=True).start())
    path.touch()


def _is_ours(step):
    """Every trigger here is ours, so anything is that isn't plainly Airflow's housekeeping."""
    return step == "TriggerRunner.run_trigger" or not step.startswith(("TriggerRunner.", "TriggerCommsDecoder."))


def _waits_for_the_log(place, cpu_seconds):
    """Airflow's logger writes to its supervisor's socket, and blocks whoever logs while that is behind."""
    return place == "structlog._output.BytesLogger.msg" and cpu_seconds < _SAMPLE_SECONDS


def slow_steps(home):
    return [json.loads(line) for line in (home / FILE_NAME).read_text().splitlines()]
