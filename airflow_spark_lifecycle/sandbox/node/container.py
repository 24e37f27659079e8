"""A container, played by a session of local processes."""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from airflow_spark_lifecycle.kube.resources import Object, dig
from airflow_spark_lifecycle.sandbox.node.log_file import LogFile
from airflow_spark_lifecycle.sandbox.reaper import Reaper
from airflow_spark_lifecycle.sandbox.stand_in import timestamp

_MESSAGE_BYTES = 4096
_FALLBACK_LINES, _FALLBACK_BYTES = 80, 2048
_START_ERROR = 128


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]
    working_folder: Path


class Container:
    def __init__(self, spec: Object, folder: Path, reaper: Reaper, on_change: Callable[[], None], *, init: bool):
        self.spec, self.folder, self.init = spec, folder, init
        self.name: str = spec["name"]
        self.is_native_sidecar = init and spec.get("restartPolicy") == "Always"
        self.field_path = f"spec.{'initContainers' if init else 'containers'}{{{self.name}}}"
        self.message_file = folder / "termination-log"
        self.state: Object = {"waiting": {"reason": "ContainerCreating"}}
        self.id = ""
        self.logs: list[LogFile] = []
        self.started, self.stopped = asyncio.Event(), asyncio.Event()
        self.stopped.set()
        self._reaper, self._on_change = reaper, on_change
        self._last_state: Object = {}
        self._pid = 0

    @property
    def running(self) -> bool:
        return "running" in self.state

    @property
    def exit_code(self) -> int | None:
        code: int | None = dig(self.state, "terminated", "exitCode")
        return code

    @property
    def ready(self) -> bool:
        return self.running or (self.init and not self.is_native_sidecar and self.exit_code == 0)

    def status(self) -> Object:
        return {
            "name": self.name,
            "image": self.spec["image"],
            "imageID": "",
            "containerID": self.id,
            "state": self.state,
            "lastState": self._last_state,
            "ready": self.ready,
            "started": self.running,
            "restartCount": max(0, len(self.logs) - 1),
        }

    def wait_for(self, reason: str, message: str | None = None) -> None:
        self._enter({"waiting": {"reason": reason, "message": message}})

    def give_up(self) -> None:
        """End a container that is waiting when its pod is stopped."""
        if "waiting" in self.state:
            message = "The container could not be located when the pod was terminated"
            unknown = {"exitCode": 137, "reason": "ContainerStatusUnknown", "message": message}
            self.state, self._last_state = self._last_state or {"terminated": unknown}, {}

    def start(self, launch: Launch) -> None:
        self.message_file.write_bytes(b"")
        self.id = f"containerd://{uuid.uuid4().hex}{uuid.uuid4().hex}"
        self.logs.append(LogFile(self.folder / f"{len(self.logs)}.log"))
        self._enter({"running": {"startedAt": timestamp()}})
        self.started.set()
        try:
            process = subprocess.Popen(
                launch.command,
                env=launch.environment,
                cwd=launch.working_folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self.logs[-1].close()
            self._terminate(_START_ERROR, "StartError", f"unable to start container process: {error}")
            return
        self._pid = process.pid
        self._reaper.watch(process.pid)
        self.stopped.clear()
        self._follow(process)

    def send(self, number: signal.Signals) -> None:
        """Only the first process gets a signal, and the others die with it."""
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def _follow(self, process: subprocess.Popen[bytes]) -> None:
        loop, log, output = asyncio.get_running_loop(), self.logs[-1], process.stdout
        assert output
        os.set_blocking(output.fileno(), False)

        def copy_output() -> bool:
            try:
                chunk = os.read(output.fileno(), 65536)
            except BlockingIOError:
                return False
            if not chunk:
                loop.remove_reader(output)
            log.write(chunk)
            return bool(chunk)

        def exited() -> None:
            self._reaper.kill(process.pid)
            while copy_output():
                pass
            loop.remove_reader(output)
            output.close()
            log.close()
            code = process.returncode if process.returncode >= 0 else 128 - process.returncode
            self._terminate(code, "Error" if code else "Completed", self._message(code))

        def wait() -> None:
            process.wait()
            with contextlib.suppress(RuntimeError):  # The node has shut down.
                loop.call_soon_threadsafe(exited)

        loop.add_reader(output, copy_output)
        threading.Thread(target=wait, daemon=True).start()

    def _message(self, code: int) -> str | None:
        message = self.message_file.read_bytes()[-_MESSAGE_BYTES:] if self.message_file.is_file() else b""
        if code and not message and self.spec.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            lines = self.logs[-1].path.read_bytes().splitlines(keepends=True)[-_FALLBACK_LINES:]
            message = b"".join(line.partition(b" ")[2] for line in lines)[-_FALLBACK_BYTES:]
        return message.decode(errors="replace") or None

    def _terminate(self, code: int, reason: str, message: str | None) -> None:
        ending = {"exitCode": code, "reason": reason, "message": message, "finishedAt": timestamp()}
        self._enter({"terminated": {**self.state["running"], **ending, "containerID": self.id}})
        self.stopped.set()

    def _enter(self, state: Object) -> None:
        if "terminated" in self.state:
            self._last_state = self.state
        self.state = state
        self._on_change()
