"""The tasks of one triggerer take turns to write, so that its writes are bounded however many jobs it follows."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from weakref import WeakKeyDictionary

# After each write all tasks pause, for at least this long and for nine times as long as it took.
_SHORTEST_PAUSE_SECONDS, _PAUSE_FACTOR, _LONGEST_PAUSE_SECONDS = 0.5, 9, 60

_Write = Callable[[], Awaitable[None]]


class Turns:
    """Runs the writes that are due on an event loop one at a time, in the order in which they came."""

    def __init__(self) -> None:
        self._waiting: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[_Write, None]] = WeakKeyDictionary()
        self._serving: set[asyncio.Task[None]] = set()

    def add(self, write: _Write) -> None:
        if (loop := asyncio.get_running_loop()) not in self._waiting:
            self._waiting[loop] = {}
            self._serving.add(serving := loop.create_task(self._serve(loop), context=contextvars.Context()))
            serving.add_done_callback(self._serving.discard)
        self._waiting[loop][write] = None

    def discard(self, write: _Write) -> None:
        self._waiting.get(asyncio.get_running_loop(), {}).pop(write, None)

    async def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            while write := next(iter(self._waiting[loop]), None):
                self.discard(write)
                began_at = loop.time()
                await write()
                pause = max(_SHORTEST_PAUSE_SECONDS, _PAUSE_FACTOR * (loop.time() - began_at))
                await asyncio.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
        finally:
            del self._waiting[loop]
