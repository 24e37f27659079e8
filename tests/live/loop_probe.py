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
    run_step = asyncio.Handle._run

    def timed(handle):
        if threading.current_thread() is not threading.main_thread():
            return run_step(handle)
        step, was_imported, began = (
            getattr(handle._callback, "__self__", None),
            _TRIGGER_MODULE in sys.modules,
            _own_time(),
        )
        code = getattr(step.get_coro(), "cr_code", None) if isinstance(step, asyncio.Task) else None
        run_step(handle)
        if (seconds := _own_time() - began) > THRESHOLD_SECONDS:
            imports_us = not was_imported and _TRIGGER_MODULE in sys.modules
            # Every trigger here is ours, and so is every connection. So all is ours but Airflow's housekeeping.
            is_airflows = (
                code and code.co_filename.endswith("triggerer_job_runner.py") and code.co_name != "run_trigger"
            )
            what = "importing the trigger" if imports_us else code.co_qualname if code else repr(handle)
            entry = {"seconds": round(seconds, 2), "step": what, "ours": imports_us or not is_airflows}
            with Path(os.environ["AIRFLOW_HOME"], FILE_NAME).open("a") as file:
                print(json.dumps(entry), file=file)

    asyncio.Handle._run = timed
    Path(os.environ["AIRFLOW_HOME"], FILE_NAME).touch()


def slow_steps(home):
    return [json.loads(line) for line in (home / FILE_NAME).read_text().splitlines()]
