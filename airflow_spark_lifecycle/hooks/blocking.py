"""Runs async code from an Airflow worker's synchronous task.

The event loop gets a thread of its own, because Airflow raises timeouts and kills from signal handlers, and an
exception that lands in the middle of a loop's own code leaves it unusable for the clean-up.
"""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from airflow_spark_lifecycle.compat import AirflowNotFoundException
from airflow_spark_lifecycle.hooks.connection import ClusterAddress
from airflow_spark_lifecycle.kube.api_errors import Unauthorized
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.server_access import loading_credentials
from airflow_spark_lifecycle.kube.transport import HttpTransport
from airflow_spark_lifecycle.model.identity import digest

_T = TypeVar("_T")

_CANCEL_SECONDS = 3
# Any thread may get a signal, but only the main one runs its handler, and a wait with no timeout isn't woken for that.
_SIGNAL_CHECK_SECONDS = 1


class Interrupted(Exception):
    """The call was cancelled, as when Airflow kills the task."""


class BlockingCall(Generic[_T]):
    def __init__(self, work: Callable[[], Awaitable[_T]]) -> None:
        self._work = work
        self._done = threading.Event()
        self._cancel: Callable[[], object] | None = None
        self._is_cancelled = False
        self._result: list[_T] = []
        self._error: BaseException | None = None

    def run(self, *, to_the_end: bool = False) -> _T:
        """Block until done. With `to_the_end`, a signal handler's exception is delayed and doesn't cancel the work."""
        threading.Thread(target=contextvars.copy_context().run, args=(asyncio.run, self._main()), daemon=True).start()
        try:
            while not self._done.wait(_SIGNAL_CHECK_SECONDS):
                pass
        except BaseException:
            if not to_the_end:
                self.cancel()
            self._done.wait(None if to_the_end else _CANCEL_SECONDS)
            raise
        if self._error is not None:
            raise self._error
        return self._result[0]

    def cancel(self) -> None:
        """Cancels the work. It is safe in a signal handler, and in any thread."""
        was_cancelled, self._is_cancelled = self._is_cancelled, True
        if self._cancel is not None and not was_cancelled:
            with suppress(RuntimeError):  # The loop has closed.
                self._cancel()

    async def _main(self) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        try:
            if task is not None:
                self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
            if self._is_cancelled:
                raise asyncio.CancelledError
            self._result.append(await self._work())
        except asyncio.CancelledError:
            self._error = Interrupted("The worker was told to end.")
        except BaseException as error:
            self._error = error
        finally:
            self._done.set()


class BlockingCluster:
    """A Kubernetes connection for synchronous code. Each call gets its own event loop and client."""

    def __init__(self, address: ClusterAddress, *, has_worked: bool = False) -> None:
        # `has_worked` says that this try has used the connection before, so trouble with it is an outage.
        self.address, self._has_worked = address, has_worked
        self._configuration: Any = None
        self.on_connect: Callable[[str], None] = lambda server: None

    @property
    def server_key(self) -> str:
        with loading_credentials():
            return digest((self._configuration or self._load_configuration()).host)

    def _load_configuration(self) -> Any:
        """Keeps the result for the next call, unless it is for another server or an exec plugin has failed."""
        try:
            loaded, kept = self.address.load_configuration(), self._configuration
        except AirflowNotFoundException as error:
            if not self._has_worked:
                raise
            raise Unauthorized(f"{error}. Airflow also says that when its secrets backend is down.") from None
        if kept is None:
            self.on_connect(loaded.host)
        if kept is None or (loaded.host == kept.host and (loaded.api_key or loaded.cert_file)):
            self._configuration = loaded
        return loaded

    def call(self, work: Callable[[Cluster], Awaitable[_T]]) -> BlockingCall[_T]:
        kept = [self._configuration] if self._configuration else []

        def load_configuration() -> Any:
            # It is called again only after a failure.
            return kept.pop() if kept else self._load_configuration()

        async def connected() -> _T:
            client = Client(HttpTransport(load_configuration))
            try:
                return await work(Cluster(client.trusting_credentials() if self._has_worked else client))
            finally:
                await client.close()

        return BlockingCall(connected)
