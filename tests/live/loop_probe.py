"""Loaded into a triggerer, says whose step held up its event loop. Airflow's own warning can't.

A step's time leaves out the time that it waited for a processor, so a busy machine accuses nobody. Linux only.
"""

import asyncio
import json
import os
import sys
import threading
import time
from pathlib import Path

THRESHOLD_SECONDS = 0.2  # Airflow's.
FILE_NAME = "slow-steps.jsonl"

_TRIGGER_MODULE = "airflow_spark_lifecycle.triggers.spark_application"


def _own_time():
    with open("/proc/thread-self/schedstat", "rb", buffering=0) as statistics:
        return time.monotonic() - int(statistics.read().split()[1]) / 1e9


def install():
    run_step, path = asyncio.Handle._run, Path(os.environ["AIRFLOW_HOME"], FILE_NAME)

    def timed(handle):
        task, had_trigger = getattr(handle._callback, "__self__", None), _TRIGGER_MODULE in sys.modules
        began = _own_time()
        run_step(handle)
        seconds = _own_time() - began
        if seconds > THRESHOLD_SECONDS and threading.current_thread() is threading.main_thread():
            step = task.get_coro().__qualname__ if isinstance(task, asyncio.Task) else "a callback"
            if not had_trigger and _TRIGGER_MODULE in sys.modules:
                step = "importing the trigger"
            with path.open("a") as file:
                print(json.dumps({"seconds": round(seconds, 2), "step": step, "ours": _is_ours(step)}), file=file)

    asyncio.Handle._run = timed
    path.touch()


def _is_ours(step):
    """Every trigger here is ours, so anything is that isn't plainly Airflow's housekeeping."""
    return step == "TriggerRunner.run_trigger" or not step.startswith(("TriggerRunner.", "TriggerCommsDecoder."))


def slow_steps(home):
    return [json.loads(line) for line in (home / FILE_NAME).read_text().splitlines()]
