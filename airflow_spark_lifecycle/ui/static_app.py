"""Serves the tab's files. Airflow asks for no login on a plugin's routes, so nothing here may know of any task."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'self'",
    # With these two, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = (
    (b"content-security-policy", "; ".join(_POLICY).encode()),
    (b"x-content-type-options", b"nosniff"),
    # A browser asks whether its copy is current, so an upgrade never mixes the modules of two releases.
    (b"cache-control", b"no-cache"),
)


class StaticApp:
    """An ASGI application that imports Starlette at its first request, which only an API server gets."""

    @cached_property
    def _files(self) -> ASGIApp:
        from starlette.staticfiles import StaticFiles

        # Some installers link a package's files from their cache.
        return StaticFiles(directory=Path(__file__).with_name("static"), follow_symlink=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await self._files(scope, receive, send_with_headers)
