"""Shares a triggerer's log among our triggers, and leaves room in it for every other provider's.

All the triggers of a triggerer log through one blocking socket. Airflow's supervisor reads 4 kB of it between two
rounds of database queries, and a write to a full socket blocks the event loop. So we write only into an empty socket.
"""

from __future__ import annotations

import asyncio
import heapq
import itertools
import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from airflow_spark_lifecycle import compat
from airflow_spark_lifecycle.lifecycle.task_log import Logger, TaskLog

BATCH_BYTES = 4096
# Each batch costs the supervisor a round of queries, so even an idle one gets no more than this.
_BYTES_PER_SECOND = 64_000
_BYTES_AT_ONCE = 4 * BATCH_BYTES
_POLL_SECONDS = 0.005
# Another provider may keep the socket from ever being empty. We then make do with one that has room.
_TIMEOUT_SECONDS, _CROWDED_TIMEOUT_SECONDS = 30, 0.5
_ROOM_LEFT_BYTES = 64_000
_URGENT_WEIGHT = 100

_budgets: WeakKeyDictionary[asyncio.AbstractEventLoop, LogBudget] = WeakKeyDictionary()


def shared_log_budget() -> LogBudget:
    loop = asyncio.get_running_loop()
    if loop not in _budgets:
        _budgets[loop] = LogBudget(compat.log_socket_backlog())
    return _budgets[loop]


@dataclass(slots=True)
class Usage:
    """One trigger's use of the budget."""

    used: float = 0
    is_urgent: bool = False
    """Its lines hold up an outcome, so they go first, and as fast as the supervisor reads."""


@dataclass(order=True, slots=True)
class _Request:
    used_after: float
    arrival: int
    used_before: float = field(compare=False)
    size: int = field(compare=False)
    is_urgent: bool = field(compare=False)
    granted: asyncio.Future[None] = field(compare=False)


class LogBudget:
    """Fair queueing: whoever has written least lately goes first, so a quiet driver never waits behind a chatty one."""

    def __init__(self, backlog: Callable[[], int]) -> None:
        self._backlog = backlog
        self._requests: list[_Request] = []
        self._arrivals = itertools.count()
        self._used_by_last = 0.0
        self._is_crowded = False
        self._granting: asyncio.Task[None] | None = None

    async def take(self, usage: Usage, size: int) -> None:
        """Returns once the supervisor has read all earlier writes. Write `size` bytes then, before any await."""
        # Having been quiet earns no credit, or a driver that turns chatty would shut out the others.
        used = max(usage.used, self._used_by_last)
        usage.used = used + size / (_URGENT_WEIGHT if usage.is_urgent else 1)
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._requests, _Request(usage.used, next(self._arrivals), used, size, usage.is_urgent, granted))
        self._granting = self._granting or asyncio.create_task(self._grant())
        await granted

    async def _grant(self) -> None:
        try:
            while self._requests:
                await self._wait_for_empty_socket()
                total = counted = 0
                while self._requests and total < _BYTES_AT_ONCE:
                    request = heapq.heappop(self._requests)
                    if not request.granted.cancelled():
                        request.granted.set_result(None)
                        self._used_by_last = max(self._used_by_last, request.used_before)
                        total += request.size
                        counted += 0 if request.is_urgent else request.size
                await asyncio.sleep(counted / _BYTES_PER_SECOND)
        finally:
            self._granting = None

    async def _wait_for_empty_socket(self) -> None:
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + (_CROWDED_TIMEOUT_SECONDS if self._is_crowded else _TIMEOUT_SECONDS)
        while (backlog := self._backlog()) > (0 if loop.time() < give_up_at else _ROOM_LEFT_BYTES):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        self._is_crowded = backlog > 0


# Airflow adds the time, the logger's name and the task's ids to each line.
_RECORD_OVERHEAD_BYTES = 350
# A record must fit into the empty socket, and JSON takes six bytes for a control character.
_LARGEST_RECORD_BYTES = 120_000


class _Record(NamedTuple):
    level: int
    text: str
    size: int


class QueuedTaskLog(TaskLog):
    """A trigger's task log. Its lines wait in a queue for their turn in the budget."""

    __slots__ = ("_budget", "_changed", "_given", "_queue", "_queued_bytes", "_stored", "_usage", "_writing")

    def __init__(self, log: Logger, budget: LogBudget) -> None:
        super().__init__(log)
        self._budget, self._usage = budget, Usage()
        self._queue: deque[_Record] = deque()
        self._queued_bytes = self._given = self._stored = 0
        self._changed = asyncio.Event()
        self._writing: asyncio.Task[None] | None = None

    def has_room(self) -> bool:
        return self._queued_bytes < BATCH_BYTES

    async def wait_for_room(self) -> None:
        while not self.has_room():
            await self._changed.wait()

    async def wait_until_stored(self) -> None:
        given = self._given
        while self._stored < given:
            await self._changed.wait()

    def hurry(self) -> None:
        if not self._usage.is_urgent:
            self._usage = Usage(is_urgent=True)
            self._stop_writing()
            self._start_writing()

    def close(self) -> None:
        """Write what is left without waiting, as when the trigger is cancelled."""
        self.close_group()
        self._stop_writing()
        self._write_queued(len(self._queue))

    def _write(self, level: int, text: str) -> None:
        size = len(json.dumps(text, ensure_ascii=False).encode(errors="replace")) + _RECORD_OVERHEAD_BYTES
        if size > _LARGEST_RECORD_BYTES:
            text, size = text[: _LARGEST_RECORD_BYTES // 6] + " [cut]", _LARGEST_RECORD_BYTES
        self._queue.append(_Record(level, text, size))
        self._queued_bytes += size
        self._given += 1
        self._start_writing()

    def _start_writing(self) -> None:
        # The task inherits the trigger's context variables, by which Airflow finds the log file.
        self._writing = self._writing or asyncio.create_task(self._write_in_turns())

    def _stop_writing(self) -> None:
        if self._writing is not None:
            self._writing.cancel()
            self._writing = None

    async def _write_in_turns(self) -> None:
        # The last turn writes nothing. It only learns that the supervisor has read the one before.
        while self._stored < self._given:
            count, size = self._next_batch()
            await self._budget.take(self._usage, size)
            self._stored = self._given - len(self._queue)
            self._write_queued(count)
            self._changed.set()
            self._changed.clear()
        self._writing = None

    def _next_batch(self) -> tuple[int, int]:
        count = size = 0
        for record in self._queue:
            if size >= BATCH_BYTES:
                break
            count, size = count + 1, size + record.size
        return count, size

    def _write_queued(self, count: int) -> None:
        for _ in range(count):
            record = self._queue.popleft()
            self._queued_bytes -= record.size
            # A log that can't be written must not keep the outcome waiting.
            with suppress(Exception):
                super()._write(record.level, record.text)
