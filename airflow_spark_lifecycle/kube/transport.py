"""Sends one HTTP request to the API server, and turns each failure into a `KubeError`. `Client` does the retrying."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from airflow_spark_lifecycle import __version__
from airflow_spark_lifecycle.kube.api_errors import Unauthorized, Unavailable
from airflow_spark_lifecycle.kube.concurrency import ConcurrencyLimit
from airflow_spark_lifecycle.kube.credentials import ConfigurationLoader, Credentials
from airflow_spark_lifecycle.kube.resources import Request
from airflow_spark_lifecycle.kube.responses import check_stream, error_for, json_or_none, parse_success
from airflow_spark_lifecycle.kube.server_access import ServerAccess

if TYPE_CHECKING:
    import aiohttp

USER_AGENT = "airflow-spark-lifecycle"
"""Also the field manager that the API server records for our writes."""

# Above the 30 s that an admission webhook may take.
_ANSWER_SECONDS = 35
_CONNECT_SECONDS = 10
_READ_BUFFER_BYTES = 64 * 1024


class Transport(Protocol):
    """Every failure is a `KubeError`."""

    async def send(self, request: Request) -> Any:
        """Return the parsed response body."""

    def stream(self, request: Request) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """Yield the response body as it arrives. Only the wait for the headers has a time limit."""

    async def close(self) -> None: ...


class HttpTransport:
    def __init__(self, load_configuration: ConfigurationLoader) -> None:
        self._credentials = Credentials(load_configuration)
        # Separate limits, so that neither reads nor logs hold up a finalizer's removal or a watch.
        self._reads = ConcurrencyLimit(8, counts_for_seconds=5)
        self._writes = ConcurrencyLimit(16, counts_for_seconds=5)
        self._opening_watches = ConcurrencyLimit(8, counts_for_seconds=1)
        self._opening_logs = ConcurrencyLimit(8, counts_for_seconds=1)
        self._session: aiohttp.ClientSession | None = None

    async def send(self, request: Request) -> Any:
        limit = self._reads if request.method == "GET" else self._writes
        async with limit.slot():
            access, response = await self._open(request)
            with self._reloading_on_outage(access):
                async with response, asyncio.timeout(_ANSWER_SECONDS):
                    body = await response.read()
                parsed = parse_success(request, body)
        self._credentials.accept(access)
        return parsed

    @asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[AsyncIterator[bytes]]:
        limit = self._opening_watches if "watch" in request.query else self._opening_logs
        async with limit.slot():
            access, response = await self._open(request)
        async with response:
            with self._reloading_on_outage(access):
                check_stream(request, response.content_type)
            self._credentials.accept(access)
            yield _Chunks(response.content)

    async def close(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            await session.close()

    async def _open(self, request: Request) -> tuple[ServerAccess, aiohttp.ClientResponse]:
        if self._session is None:
            # aiohttp is slow to import. DAG files must not load it, and a triggerer must not load it on its event loop.
            await asyncio.to_thread(import_module, "aiohttp")
        access = await self._credentials.current()
        try:
            with self._reloading_on_outage(access):
                return access, await self._open_with(access, request)
        except Unauthorized:
            refused, access = access, await self._credentials.current()
            if (access.headers, access.tls) == (refused.headers, refused.tls):
                raise
        # Credentials expire all the time, so new ones are tried without a pause or a warning.
        with self._reloading_on_outage(access):
            return access, await self._open_with(access, request)

    @contextmanager
    def _reloading_on_outage(self, access: ServerAccess) -> Iterator[None]:
        """Reloads the credentials after any outage: a front end that rejects a certificate often just hangs up."""
        try:
            with _as_kube_errors():
                yield
        except Unavailable as error:
            text = str(error)
            for value in access.headers.values():
                text = text.replace(value.rpartition(" ")[2], "***")
            if error.status != 429:
                self._credentials.suspect(access, was_refused=isinstance(error, Unauthorized))
            error.args = (f"{text}. {self._credentials.load_error}" if self._credentials.load_error else text,)
            raise

    async def _open_with(self, access: ServerAccess, request: Request) -> aiohttp.ClientResponse:
        import aiohttp

        if self._session is None:
            self._session = aiohttp.ClientSession(
                # Streams hold their connections for hours, so the pool has no limit and requests never wait for one.
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
                headers={"User-Agent": f"{USER_AGENT}/{__version__}", "Accept": "application/json, */*"},
                cookie_jar=aiohttp.DummyCookieJar(),
                read_bufsize=_READ_BUFFER_BYTES,
            )
        async with asyncio.timeout(_ANSWER_SECONDS):
            response = await self._session.request(
                request.method,
                access.host + request.path,
                params=request.query,
                data=None if request.body is None else json.dumps(request.body).encode(),
                headers={**access.headers, "Content-Type": request.content_type},
                ssl=access.tls,
                server_hostname=access.server_name,
                proxy=access.proxy,
                allow_redirects=False,
            )
            if response.status < 300:
                return response
            async with response:
                raise error_for(request, response.status, json_or_none(await response.read()), response.headers)


class _Chunks:
    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content = content

    def __aiter__(self) -> _Chunks:
        return self

    async def __anext__(self) -> bytes:
        with _as_kube_errors():
            chunk = await self._content.readany()
        if not chunk:
            raise StopAsyncIteration
        return chunk


@contextmanager
def _as_kube_errors() -> Iterator[None]:
    # The original error is never chained, because aiohttp's errors carry the request's headers.
    import aiohttp

    try:
        yield
    except aiohttp.ClientConnectorCertificateError as error:
        raise Unauthorized(f"the API server's certificate is not trusted: {error.certificate_error}") from None
    except aiohttp.ClientHttpProxyError as error:
        # This error and the next would print the proxy's URL, password included.
        kind = Unauthorized if error.status in (403, 407) else Unavailable
        raise kind(f"the proxy refused to connect to the API server (HTTP {error.status})") from None
    except (aiohttp.ClientError, OSError) as error:
        detail = "" if isinstance(error, aiohttp.ClientResponseError | aiohttp.InvalidURL) else str(error)
        raise Unavailable(f"no answer from the API server: {detail or type(error).__name__}") from None
