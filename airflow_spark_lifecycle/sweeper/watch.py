"""`sweep --watch`: decides from watches, and sends requests only when something looks due."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.backends.protocol import Backend
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.kube.api_errors import KubeError, NoSuchResource, Unavailable
from airflow_spark_lifecycle.kube.backoff import Backoff
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.resources import NAMESPACES, Object, Selector
from airflow_spark_lifecycle.kube.watch import Scope, list_and_watch
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.model.stored import Time, after
from airflow_spark_lifecycle.model.verdict import earliest
from airflow_spark_lifecycle.sweeper import inventory
from airflow_spark_lifecycle.sweeper.inventory import Key, ObjectSummary, Source, targets_of
from airflow_spark_lifecycle.sweeper.plan import SweepPolicy, SweepTarget
from airflow_spark_lifecycle.sweeper.run import SweepEntry, Sweeper

# A live task does its own work within this time, and a burst of changes becomes one.
_HEAD_START_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 120
# A step that has failed has tried each write many times, so not even a change starts it again sooner.
_PAUSE_AFTER_FAILURE_SECONDS = 10
_CRD_PROBE_SECONDS = 300
OnEntry = Callable[[SweepEntry], None]
Wake = Callable[[Iterable[Key]], None]
_TERMINATING = Selector(fields={"status.phase": "Terminating"})


async def keep_sweeping(cluster: Cluster, policy: SweepPolicy, task_log: TaskLog, tell: OnEntry) -> None:
    """Runs until it is cancelled. Raises only at the start: if it may not list pods, or an API group is unknown."""
    await SweepController(Sweeper(cluster, policy, task_log.warning), task_log, tell).run()


class SweepController:
    def __init__(self, sweeper: Sweeper, task_log: TaskLog, tell: OnEntry) -> None:
        self._client, self._policy = sweeper.cluster.client, sweeper.policy
        self._sweeper, self._task_log, self._tell = sweeper, task_log, tell
        self._tasks = asyncio.TaskGroup()
        sources = (*inventory.POD_SOURCES, *inventory.application_sources(self._policy.api_groups))
        self._caches = [_Cache(source, task_log, self._sweeper, self._wake) for source in sources]
        self._changes: dict[Key, asyncio.Event] = {}
        self._started = asyncio.Event()

    async def run(self) -> None:
        try:
            async with self._tasks:
                for cache in self._caches:
                    self._tasks.create_task(cache.follow(self._client, self._policy.namespace))
                self._tasks.create_task(self._follow_namespaces())
                for cache in self._caches:
                    await cache.answered.wait()
                self._started.set()
                self._task_log.info(f"Watching {self._policy.namespace or 'all namespaces'}.")
        except* (KubeError, ManifestError) as errors:
            raise errors.exceptions[0] from None

    def targets(self) -> list[SweepTarget]:
        return [swept for key in self._changes for swept in self._targets_of(key)]

    def wake(self, swept: SweepTarget) -> None:
        """Has it decided again, because Airflow has news of its task."""
        if (key := (swept.target.namespace, swept.target.submission or "")) in self._changes:
            self._changes[key].set()

    def _targets_of(self, key: Key) -> list[SweepTarget]:
        return list(targets_of([each for cache in self._caches for each in cache.summaries(key)]))

    def _wake(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if key not in self._changes:
                self._changes[key] = asyncio.Event()
                self._tasks.create_task(self._reconcile(key))
            self._changes[key].set()

    def _wake_namespace(self, namespace: str) -> None:
        self._wake([key for key in self._changes if key[0] == namespace])

    async def _reconcile(self, key: Key) -> None:
        """Runs in an asyncio task for each application, so that a slow removal delays no other."""
        changed, backoff, told = self._changes[key], Backoff(_LONGEST_PAUSE_SECONDS), list[SweepEntry]()
        await self._started.wait()
        while True:
            await asyncio.sleep(_HEAD_START_SECONDS)
            changed.clear()
            targets = self._targets_of(key)
            if not targets:
                del self._changes[key]
                return
            results = [await self._sweeper.sweep_one(swept) for swept in targets]
            entries = [entry for result in results for entry in result.entries]
            for entry in entries:
                if entry not in told:
                    self._tell(entry)
            told, retry_at = entries, _retry_at(entries, backoff)
            if retry_at is not None:
                await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(clock.seconds_until(earliest(retry_at, *(r.wake_at for r in results)))):
                    await changed.wait()

    async def _follow_namespaces(self) -> None:
        # An application that was already being deleted doesn't change when its namespace follows.
        backoff, has_warned = Backoff(_LONGEST_PAUSE_SECONDS), False
        while True:
            try:
                await list_and_watch(self._client, Scope(NAMESPACES, None, _TERMINATING), _Names(self._wake_namespace))
            except KubeError as error:
                if not has_warned and self._started.is_set():
                    has_warned = True
                    self._task_log.warning(f"The deletion of a namespace may go unnoticed: {error}")
            await backoff.pause()


def _retry_at(entries: list[SweepEntry], backoff: Backoff) -> Time | None:
    if any(entry.error is not None for entry in entries):
        return after(clock.now(), backoff.next_seconds())
    backoff.reset()
    return None


class _Cache:
    """Caches the objects of one source, kept current by a watch."""

    def __init__(self, source: Source, task_log: TaskLog, sweeper: Sweeper, wake: Wake) -> None:
        self._source, self._task_log, self._sweeper, self._wake = source, task_log, sweeper, wake
        self._backend: Backend = source.versions()[0]
        self._by_key: dict[Key, dict[str, ObjectSummary]] = {}
        self._keys: dict[str, Key] = {}
        self._last_warning = ""
        self.answered = asyncio.Event()

    def summaries(self, key: Key) -> Iterable[ObjectSummary]:
        return self._by_key.get(key, {}).values()

    async def follow(self, client: Client, namespace: str | None) -> None:
        client, backoff = client.reporting_outages(self._log_outage), Backoff(_LONGEST_PAUSE_SECONDS)
        while True:
            at_least = 0
            try:
                for backend in self._source.versions():
                    self._backend = backend
                    with suppress(NoSuchResource):
                        await list_and_watch(client, Scope(backend.resource, namespace, self._source.selector), self)
                at_least = _CRD_PROBE_SECONDS
                self._replace([])
            except KubeError as error:
                if self._source.operator is None and not self.answered.is_set():
                    raise
                self._warn(f"Can't watch {self._backend.resource}, and will keep trying: {error}")
                # A refusal says nothing of what is there. What was seen stays, and is read again before any write.
                self.answered.set()
            await backoff.pause(at_least)

    async def relist(self, pages: AsyncIterator[Object]) -> None:
        self._replace([self._summarize(obj) async for page in pages for obj in page["items"] or ()])

    def changed(self, obj: Object) -> None:
        self._drop(obj["metadata"]["uid"])
        self._add(self._summarize(obj))

    def removed(self, obj: Object) -> None:
        self._drop(obj["metadata"]["uid"])
        self._sweeper.forget(obj["metadata"]["uid"])

    def _drop(self, uid: str) -> None:
        if (key := self._keys.pop(uid, None)) is not None:
            del self._by_key[key][uid]
            if not self._by_key[key]:
                del self._by_key[key]
            self._wake([key])

    def _replace(self, summaries: Iterable[ObjectSummary | None]) -> None:
        self._wake(self._by_key)
        before, self._by_key, self._keys = self._keys, {}, {}
        for summary in summaries:
            self._add(summary)
        for uid in before.keys() - self._keys.keys():
            self._sweeper.forget(uid)
        self.answered.set()

    def _add(self, summary: ObjectSummary | None) -> None:
        if summary is not None:
            self._keys[summary.uid] = summary.key
            self._by_key.setdefault(summary.key, {})[summary.uid] = summary
            if summary.pod is not None:
                self._sweeper.notice(summary.pod)
            self._wake([summary.key])

    def _summarize(self, obj: Object) -> ObjectSummary | None:
        try:
            return self._source.summarize(self._backend, obj)
        except Exception as error:
            self._warn(inventory.unreadable(obj, error))
            return None

    def _log_outage(self, error: Unavailable | None) -> None:
        if error is None:
            self._task_log.info(f"Watching {self._backend.resource} again.")
        else:
            self._task_log.warning(f"Can't watch {self._backend.resource}, and will keep trying: {error}")

    def _warn(self, text: str) -> None:
        if text != self._last_warning:
            self._last_warning = text
            self._task_log.warning(text)


class _Names:
    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice

    async def relist(self, pages: AsyncIterator[Object]) -> None:
        async for page in pages:
            for obj in page["items"] or ():
                self.changed(obj)

    def changed(self, obj: Object) -> None:
        self._notice(obj["metadata"]["name"])

    def removed(self, obj: Object) -> None:
        """A namespace that is gone has nothing left to sweep."""
