"""The sandbox that outlives the command which started it.

Its process holds a lock on a file for as long as it lives, so a crash leaves nothing that looks alive.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

from airflow_spark_lifecycle.sandbox import cluster, tools
from airflow_spark_lifecycle.sandbox.cluster import Sandbox
from airflow_spark_lifecycle.sandbox.errors import SandboxError

STATE_VARIABLE = "SPARK_LIFECYCLE_STATE_DIR"

_POLL_SECONDS = 0.05
_STOP_SECONDS = 60


def current() -> Sandbox | None:
    return Sandbox(_path("sandbox")) if _is_locked() and _path("sandbox/ready").exists() else None


def start() -> Sandbox:
    """Start the sandbox unless it is up already, and wait until it is ready."""
    while (sandbox := current()) is None:
        _path().mkdir(parents=True, exist_ok=True)
        with _path("sandbox.lock").open("a") as lock:
            if _try_lock(lock, fcntl.LOCK_EX):
                _spawn(lock)
            else:
                time.sleep(_POLL_SECONDS)  # Someone else is starting or stopping it.
    return sandbox


def stop() -> bool:
    """Return whether there was a sandbox to stop."""
    if not _is_locked():
        return False
    deadline, signalled = time.monotonic() + _STOP_SECONDS, False
    while _is_locked():
        if not signalled and (pid := _path("sandbox.lock").read_text()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGTERM)
            signalled = True
        if time.monotonic() > deadline:
            raise SandboxError(f"The sandbox has not stopped after {_STOP_SECONDS} s. See {_path('sandbox.log')}.")
        time.sleep(_POLL_SECONDS)
    return True


def _spawn(lock: IO[str]) -> None:
    lock.truncate(0)
    # Fetched here, where the progress bar can be seen.
    tools.control_plane_programs()
    tools.java_home()
    shutil.rmtree(_path("sandbox"), ignore_errors=True)
    with _path("sandbox.log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    print(process.pid, file=lock, flush=True)
    try:
        while not _path("sandbox/ready").exists():
            if process.poll() is not None:
                raise SandboxError(f"The sandbox did not start. {_path('sandbox.log').read_text()}")
            time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        process.terminate()
        process.wait()
        raise


def _path(name: str = "") -> Path:
    if override := os.environ.get(STATE_VARIABLE):
        return Path(override).expanduser().absolute() / name
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "airflow-spark-lifecycle" / name


def _is_locked() -> bool:
    with contextlib.suppress(FileNotFoundError), _path("sandbox.lock").open() as lock:
        return not _try_lock(lock, fcntl.LOCK_SH)
    return False


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _serve() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with cluster.running(folder=_path("sandbox")):
            _path("sandbox/ready").touch()
            while True:
                signal.pause()
    except SandboxError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _serve()
