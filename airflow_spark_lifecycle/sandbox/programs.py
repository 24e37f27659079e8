"""The long-running programs of one sandbox."""

import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from airflow_spark_lifecycle.sandbox.errors import SandboxError
from airflow_spark_lifecycle.sandbox.reaper import Reaper

START_SECONDS = 180
STOP_SECONDS = 10
READY_LINE = "ready for work"
"""What a stand-in logs once it has listed the cluster."""


class Programs:
    """Starts programs, each with a log file in `folder`, and stops them in reverse order on exit."""

    def __init__(self, folder: Path, reaper: Reaper) -> None:
        self._folder = folder
        self._reaper = reaper
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._graceful: set[str] = set()

    def __enter__(self) -> Self:
        self._folder.mkdir(exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        for name, process in reversed(self._running.items()):
            if name in self._graceful:
                process.terminate()
                try:
                    process.wait(STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()
            self._reaper.kill(process.pid)
            process.wait()

    def start(
        self, name: str, command: Sequence[object], environment: Mapping[str, str], *, graceful: bool = False
    ) -> None:
        """Start a program. Unless it is `graceful` it is simply killed in the end: its data is thrown away."""
        with (self._folder / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        self._reaper.watch(process.pid)
        self._running[name] = process
        if graceful:
            self._graceful.add(name)

    def log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object], description: str) -> None:
        """Wait for a condition, and fail with the log of any program that exits meanwhile."""
        deadline = time.monotonic() + START_SECONDS
        while not condition():
            for name, process in self._running.items():
                if process.poll() is not None:
                    raise SandboxError(f"{name} exited with code {process.returncode}:\n{self.log(name)[-2000:]}")
            if time.monotonic() > deadline:
                logs = "".join(f"\n{name}:\n{self.log(name)[-1000:]}" for name in self._running)
                raise SandboxError(f"Waited {START_SECONDS} s for {description}.{logs}")
            time.sleep(0.05)
