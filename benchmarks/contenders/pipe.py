"""Calls from the benchmark to a contender's process, one JSON line each way."""

import asyncio
import contextlib
import inspect
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

CONNECTION = "AIRFLOW_CONN_KUBERNETES_DEFAULT"
_LONGEST_LINE = 2**27
_ANSWER_SECONDS = 1800


class Contender:
    def __init__(self, process, output):
        self._process, self._output = process, output

    async def call(self, method, **arguments):
        self._process.stdin.write(json.dumps([method, arguments]).encode() + b"\n")
        return await self.answer()

    async def answer(self):
        if line := await asyncio.wait_for(self._process.stdout.readline(), _ANSWER_SECONDS):
            return json.loads(line)
        raise RuntimeError(f"A contender died:\n{self._output.read_text()[-4000:]}")

    @contextlib.contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)


@contextlib.asynccontextmanager
async def contender(module, sandbox):
    """Ready for calls once it has done its imports. It knows of no Airflow and no cluster but the sandbox."""
    with tempfile.TemporaryDirectory(prefix="contender-") as home:
        # Not KUBECONFIG too: the peer's trigger refuses to be given both.
        output, connection = Path(home) / "output", sandbox.environment[CONNECTION]
        with output.open("w") as file:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", f"{__package__}.{module}"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=file,
                cwd=Path(__file__).parents[2],
                env={"PATH": os.environ["PATH"], "HOME": home, "AIRFLOW_HOME": home, CONNECTION: connection},
                limit=_LONGEST_LINE,
            )
        try:
            started = Contender(process, output)
            while await process.stdout.readline() not in (b"ready\n", b""):
                pass
            yield started
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()


def serve(target):
    """Answer calls to the methods of `target` until the benchmark goes away. A plain method gets a thread."""
    sys.stdout.flush()
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    async def main():
        print("ready", file=answers)
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, arguments = json.loads(line)
            method = getattr(target, name)
            is_async = inspect.iscoroutinefunction(method)
            result = await (method(**arguments) if is_async else asyncio.to_thread(method, **arguments))
            print(json.dumps(result), file=answers)

    asyncio.run(main())
