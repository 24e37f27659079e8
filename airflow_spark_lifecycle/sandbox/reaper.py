"""A process that ends what its parent started once the parent is gone, however it went.

Everything that the sandbox starts leads a session of its own. The parent writes those ids to the reaper's standard
input, and the kernel closes that pipe even after a SIGKILL. This file runs as a script, so it imports no sibling.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

import psutil


class Reaper:
    """On exit, kills the sessions that it was told to watch and then removes `folder`."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder

    def __enter__(self) -> Self:
        command = [sys.executable, "-P", __file__, str(self._folder or "")]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True
        )
        return self

    def __exit__(self, *_: object) -> None:
        # Said in words, because a fork of this process may hold the pipe open.
        self._process.communicate(b"end\n")

    def watch(self, session: int) -> None:
        self._tell(session)

    def kill(self, session: int) -> None:
        """Kill a session now and forget it, since its id is free for reuse."""
        kill_session(session)
        self._tell(-session)

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % number)


def kill_session(session: int) -> None:
    """Kill a whole session: PySpark's workers leave their parent's process group, but stay in its session."""
    deadline = time.monotonic() + 5
    while (members := [pid for pid in psutil.pids() if _lives_in(session, pid)]) and time.monotonic() < deadline:
        for pid in members:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


def _lives_in(session: int, pid: int) -> bool:
    try:
        return pid > 0 and os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


def _reap(folder: str) -> None:
    sessions: list[int] = []
    for line in sys.stdin:
        if line == "end\n":
            break
        if (number := int(line)) > 0:
            sessions.append(number)
        elif -number in sessions:
            sessions.remove(-number)
    for session in reversed(sessions):
        kill_session(session)
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(sys.argv[1])
