"""Runs the user's command against a sandbox."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from airflow_spark_lifecycle.sandbox.reaper import Reaper

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGWINCH)


def run(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Return the exit code as a shell would. The command has a session of its own, which ends with it."""
    with Reaper() as reaper:
        process = subprocess.Popen(command, env={**os.environ, **variables}, start_new_session=True)
        reaper.watch(process.pid)

        def pass_on(number: int, _frame: object) -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)

        handlers = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
        try:
            code = process.wait()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return code if code >= 0 else 128 - code
