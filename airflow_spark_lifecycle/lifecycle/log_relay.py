"""Copies drivers' logs into the task log while they run. Nothing here can change or hold up an outcome."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from airflow_spark_lifecycle.kube.backoff import Backoff
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.errors import Forbidden, KubeError, NotFound
from airflow_spark_lifecycle.kube.logs import Cursor, LogReader, LogRemoved
from airflow_spark_lifecycle.kube.resources import PODS, Ref
from airflow_spark_lifecycle.lifecycle.journal import Journal
from airflow_spark_lifecycle.lifecycle.reads import get_application
from airflow_spark_lifecycle.lifecycle.report import LogPosition, Report
from airflow_spark_lifecycle.model.driver import Driver
from airflow_spark_lifecycle.model.log_clues import LogClues
from airflow_spark_lifecycle.model.redaction import mask, redact, secrets_in
from airflow_spark_lifecycle.model.situation import Situation

REPLAY_LINES = 10_000
_DRAIN_SECONDS = 2
_STALLED_SECONDS = 0.25
_REST_SECONDS = 120
# In a row: refusals at any time, and any failure once the driver has ended.
_FAILURES_TOLERATED = 3


@dataclass(frozen=True, slots=True)
class LogOptions:
    enabled: bool = False
    tail_lines: int | None = None
    """Show only this many lines, when the driver has ended."""


NO_LOGS = LogOptions()


class _Follower:
    def __init__(
        self,
        client: Client,
        namespace: str,
        start: LogPosition,
        journal: Journal,
        secrets: Sequence[str],
        clues: LogClues,
    ) -> None:
        self._start, self._journal, self._secrets, self.clues = start, journal, secrets, clues
        self._group = f"Log of {start.pod}"
        self._reader = LogReader(
            client,
            namespace,
            start.pod,
            start.container,
            on_line=self._relay,
            on_gap=lambda: self.mark("gap: the node rotated the log, and lines may be missing here"),
            cursor=replace(start.cursor),
            tail=start.tail,
        )
        self._lines = 0
        self.ended = asyncio.Event()
        self.retired = False
        """The pod may be gone, and a new request could get the log of another with the same name."""

    @property
    def position(self) -> LogPosition:
        return replace(self._start, cursor=replace(self._reader.cursor))

    async def run(self, *, follow: bool) -> None:
        if not follow:
            await self.ended.wait()
        try:
            await self._read_to_the_end()
        except (LogRemoved, NotFound):
            self.mark("gap: the node has removed the log, and its end may be missing")
        except KubeError as error:
            self._journal.warn(f"Could not read the log of {self._start.pod}: {error}")

    async def _read_to_the_end(self) -> None:
        backoff, failures = Backoff(), 0
        while not self.retired:
            is_last, lines_before = self.ended.is_set(), self._lines
            try:
                await (self._reader.read(follow=False) if is_last else self._follow())
                if is_last:
                    return
            except KubeError as error:
                failures += (is_last or isinstance(error, Forbidden)) and self._lines == lines_before
                if isinstance(error, LogRemoved | NotFound) or failures > _FAILURES_TOLERATED:
                    raise
            if self._lines > lines_before:
                failures = 0
                backoff.reset()
            await (backoff.pause() if is_last else self._pause_unless_ended(backoff))
        self.mark("gap: the pod is gone, and the end of its log may be missing")

    async def _follow(self) -> None:
        reading = asyncio.create_task(self._reader.read(follow=True))
        ending = asyncio.create_task(self.ended.wait())
        try:
            await asyncio.wait((reading, ending), return_when=asyncio.FIRST_COMPLETED)
            # Keep a stream that still flows: it outlasts the log file. Drop one that has gone quiet.
            lines_before = -1
            while not reading.done() and self._lines != lines_before:
                lines_before = self._lines
                await asyncio.wait((reading,), timeout=_STALLED_SECONDS)
            if reading.done():
                reading.result()
        finally:
            reading.cancel()
            ending.cancel()

    async def _pause_unless_ended(self, backoff: Backoff) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(backoff.next_seconds()):
                await self.ended.wait()

    def _relay(self, line: str) -> None:
        self._lines += 1
        line = mask(line, self._secrets)
        self.clues.read(line)
        self._journal.output(self._group, line)

    def mark(self, text: str) -> None:
        self._journal.output(self._group, f"[{text}]")


class LogRelay:
    def __init__(self, client: Client, options: LogOptions, journal: Journal) -> None:
        self._client, self._options, self._journal = client, options, journal
        self._followers: dict[str, tuple[_Follower, asyncio.Task[None]]] = {}
        self._is_first_look = True

    def keep_up(self, situation: Situation) -> None:
        if not self._options.enabled:
            return
        present = {driver.uid: driver for driver in situation.drivers if driver.uid not in situation.dismissed}
        for driver in present.values():
            if driver.started and driver.uid not in self._followers:
                self._start(driver, situation)
        for uid, (follower, _) in self._followers.items():
            # A watch that lags may not have the pod yet.
            follower.retired |= uid not in present and (situation.direct or uid in situation.recorded)
            if follower.retired or (uid in present and present[uid].ended):
                follower.ended.set()
        self._is_first_look = False

    async def before_release(self, driver: Driver) -> None:
        """Once released, a deleted pod is gone, and its log with it."""
        if driver.deleting and (entry := self._followers.get(driver.uid)):
            await asyncio.wait((entry[1],), timeout=_DRAIN_SECONDS)
            entry[0].retired = True

    async def finish(self, report: Report) -> Report:
        """Give the logs a moment to end, and note where the last one stands."""
        if not self._followers:
            return report
        for follower, _ in self._followers.values():
            follower.ended.set()
        await asyncio.wait([task for _, task in self._followers.values()], timeout=_DRAIN_SECONDS)
        *earlier, (follower, task) = self._followers.values()
        for unfinished in (each for each, reading in earlier if not reading.done()):
            unfinished.mark("gap: the rest of this earlier driver's log was not read")
        unread = None if task.done() else follower.position
        self.close()
        return replace(report, clues=_redacted(follower.clues), unread_log=unread)

    def close(self) -> None:
        for _, task in self._followers.values():
            task.cancel()
        self._journal.close_group()

    def _start(self, driver: Driver, situation: Situation) -> None:
        tail = self._options.tail_lines
        if tail is None and self._is_first_look:
            tail = REPLAY_LINES
            self._journal.note(
                f"Driver {driver.name} started before this wait did. "
                f"Replaying up to {tail:,} lines of its log, which may repeat earlier ones."
            )
        start = LogPosition(driver.name, driver.uid, driver.container, Cursor(), tail)
        secrets = situation.last_application.secrets if situation.last_application else ()
        follower = _Follower(self._client, situation.target.namespace, start, self._journal, secrets, LogClues())
        task = asyncio.create_task(follower.run(follow=self._options.tail_lines is None))
        self._followers[driver.uid] = (follower, task)


async def read_rest_of_log(client: Client, report: Report, journal: Journal) -> Report:
    """Take up where the waiter left off."""
    position, namespace = report.unread_log, report.target.namespace
    if position is None:
        return report
    clues = replace(report.clues)
    try:
        async with asyncio.timeout(_REST_SECONDS):
            application = await get_application(client, report.target)
            pod = await client.reread(Ref(PODS, namespace, position.pod, position.pod_uid))
            secrets = application.secrets if application else secrets_in(pod)
            follower = _Follower(client, namespace, position, journal, secrets, clues)
            follower.retired = pod is None
            follower.ended.set()
            await follower.run(follow=False)
    except (TimeoutError, KubeError) as error:
        journal.warn(f"The end of the log of {position.pod} is missing: {str(error) or 'it took too long to read'}")
    journal.close_group()
    return replace(report, clues=_redacted(clues), unread_log=None)


def _redacted(clues: LogClues) -> LogClues:
    return replace(clues, exception=clues.exception and redact(clues.exception))
