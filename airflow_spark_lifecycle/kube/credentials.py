"""Keeps a connection's credentials and CA current. They are loaded off the event loop, and afresh after a failure."""

from __future__ import annotations

import asyncio
import copy
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from asgiref.sync import sync_to_async

from airflow_spark_lifecycle.kube.api_errors import KubeError, Unauthorized, Unavailable
from airflow_spark_lifecycle.kube.backoff import Backoff
from airflow_spark_lifecycle.kube.server_access import ServerAccess, loading_credentials, read_access

ConfigurationLoader: TypeAlias = Callable[[], Any]
"""Returns a fresh `kubernetes.client.Configuration`. It may block."""

# The `kubernetes` client renews a token five minutes before it expires, when asked for it.
_TOKEN_CHECK_SECONDS = 60
_LONGEST_RELOAD_PAUSE_SECONDS = 10
# How long requests wait for a load: the first one, and a later one while there are older credentials to try.
_FIRST_LOAD_SECONDS, _RELOAD_SECONDS = 25, 5
# A load that hangs can't be ended, and may hold a process. So each in a row gets twice as long before the next starts.
_HANG_SECONDS, _LONGEST_HANG_SECONDS = 45, 900


@dataclass(frozen=True, slots=True)
class _Load:
    task: asyncio.Task[None]
    started_at: float


class Credentials:
    """When a load fails or hangs, requests go on with the credentials that they had, which may still be valid."""

    def __init__(self, load: ConfigurationLoader) -> None:
        self._load_configuration = load
        self._configuration: Any = None
        self._access: ServerAccess | None = None
        self._has_worked = False
        self._load: _Load | None = None
        self._hangs = 0
        self._check_at = self._may_reload_at = 0.0
        self._backoff = Backoff(_LONGEST_RELOAD_PAUSE_SECONDS)
        self.load_error: KubeError | None = None
        """Why the latest load gave no credentials."""

    async def current(self) -> ServerAccess:
        loop = asyncio.get_running_loop()
        if self._access is None or loop.time() >= self._check_at:
            load = self._start_or_join_load()
            left = _FIRST_LOAD_SECONDS if self._access is None else load.started_at + _RELOAD_SECONDS - loop.time()
            if left > 0:
                await asyncio.wait([load.task], timeout=left)
            if not load.task.done():
                self.load_error = Unavailable("The credentials are slow to load, as when an exec plugin hangs.")
        if self._access is None:
            raise copy.copy(self.load_error) or Unauthorized("The Kubernetes credentials did not load.")
        return self._access

    def accept(self, access: ServerAccess) -> None:
        self._has_worked |= access is self._access

    def suspect(self, access: ServerAccess, *, was_refused: bool) -> None:
        """Have the next request load afresh, unless that was done a moment ago. Many failures cause one load."""
        if access is not self._access or self._load is not None:
            return
        if was_refused and self._has_worked:
            self._backoff.reset()
        elif asyncio.get_running_loop().time() < self._may_reload_at:
            return
        self._configuration, self._check_at = None, 0

    def _start_or_join_load(self) -> _Load:
        now = asyncio.get_running_loop().time()
        limit = min(_HANG_SECONDS * 2**self._hangs, _LONGEST_HANG_SECONDS)
        if self._load is not None and now >= self._load.started_at + limit:
            # It is not cancelled, since it may be in the middle of a message to Airflow.
            self._load, self._hangs = None, self._hangs + 1
        if self._load is None:
            # In a task of its own, so that the next caller can wait for it if this one is cancelled.
            self._load = _Load(asyncio.create_task(self._run_load()), now)
        return self._load

    async def _run_load(self) -> None:
        configuration, self._configuration = self._configuration, None
        # In a triggerer, reading an Airflow connection calls back into this loop, which needs `sync_to_async`.
        read = sync_to_async(_read, thread_sensitive=False, executor=DaemonThreads())
        error = None
        try:
            loaded, access = await read(self._load_configuration, configuration, self._access)
        except KubeError as failure:
            error = failure
        if self._load is None or self._load.task is not asyncio.current_task():
            return
        if error is None:
            self._configuration, self._access = loaded, access
        else:
            # A new object, so that the failures of requests that are still under way cause no further load.
            self._access = self._access and replace(self._access)
        self.load_error = error
        now = asyncio.get_running_loop().time()
        self._load, self._hangs, self._has_worked = None, 0, False
        self._check_at = now + _TOKEN_CHECK_SECONDS
        self._may_reload_at = now if configuration else now + self._backoff.next_seconds()


def _read(load: ConfigurationLoader, configuration: Any, earlier: ServerAccess | None) -> tuple[Any, ServerAccess]:
    with loading_credentials():
        configuration = configuration or load()
        access = read_access(configuration, earlier)
    # Another cluster would say that our objects don't exist, and we would believe it.
    if earlier is not None and earlier.host != access.host:
        raise Unauthorized("The connection now points at another API server than the one that this work began on.")
    if earlier is not None and earlier.has_credentials and not access.has_credentials:
        raise Unauthorized("The kubeconfig now gives no credentials, as when its exec plugin fails.")
    return configuration, access


class DaemonThreads(ThreadPoolExecutor):
    """A thread for each call. One that hangs in a pool would starve other work, and keep the process from exiting."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(function(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="load-kubernetes-credentials", daemon=True).start()
        return future
