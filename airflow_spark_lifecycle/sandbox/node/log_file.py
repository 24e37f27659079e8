"""One run of a container's output, each line stamped as a container runtime would."""

import asyncio
import collections
import time
from collections.abc import AsyncIterator
from pathlib import Path

from airflow_spark_lifecycle.kube.lines import LineSplitter

_BATCH_BYTES = 64 * 1024


def stamp(nanoseconds: int) -> bytes:
    """RFC 3339 at a fixed width, so that stamps sort as text."""
    seconds, fraction = divmod(nanoseconds, 10**9)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{fraction:09d}Z".encode()


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("wb", buffering=0)
        self._splitter = LineSplitter()
        self._grown = asyncio.Event()

    def write(self, chunk: bytes) -> None:
        self._append([line + b"\n" for line in self._splitter.feed(chunk)])

    def close(self) -> None:
        rest = self._splitter.flush()
        self._append([rest] if rest else [])
        self._file.close()

    async def read(self, *, follow: bool, tail: int | None) -> AsyncIterator[list[bytes]]:
        """Batches of stamped lines."""
        with self.path.open("rb") as file:
            if tail is not None:
                yield list(collections.deque(file, maxlen=tail))
            while True:
                if lines := file.readlines(_BATCH_BYTES):
                    yield lines
                elif follow and not self._file.closed:
                    await self._grown.wait()
                else:
                    return

    def _append(self, lines: list[bytes]) -> None:
        self._file.write(b"".join(stamp(time.time_ns()) + b" " + line for line in lines))
        self._grown.set()
        self._grown = asyncio.Event()
