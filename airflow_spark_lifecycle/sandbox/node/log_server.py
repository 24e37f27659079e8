"""The kubelet's log endpoint, which the API server calls for `pods/log`."""

import contextlib
import ssl
import sys
import time
from collections.abc import AsyncIterator, Mapping

import pendulum
from aiohttp import web

from airflow_spark_lifecycle.sandbox.node import machine
from airflow_spark_lifecycle.sandbox.node.log_file import LogFile, stamp
from airflow_spark_lifecycle.sandbox.node.pod import PodWorker
from airflow_spark_lifecycle.sandbox.stand_in import Key


@contextlib.asynccontextmanager
async def serving(workers: Mapping[Key, PodWorker], tls: ssl.SSLContext) -> AsyncIterator[int]:
    """Listen on a free port, and give its number."""

    async def handle(request: web.Request) -> web.StreamResponse:
        namespace, pod, name = (request.match_info[part] for part in ("namespace", "pod", "container"))
        if (worker := workers.get((namespace, pod))) is None:
            raise web.HTTPNotFound(text=f'pod "{pod}" does not exist')
        container, subject = worker.containers.get(name), f'container "{name}" in pod "{pod}"'
        if container is None:
            raise web.HTTPBadRequest(text=f"{subject} is not available")
        if request.query.get("previous") == "true":
            if len(container.logs) < 2:
                raise web.HTTPBadRequest(text=f"previous terminated {subject} not found")
            return await _stream(request, container.logs[-2], container.id)
        if not container.logs:
            waiting = container.state.get("waiting")
            state = f"waiting to start: {waiting['reason']}" if waiting else "terminated"
            raise web.HTTPBadRequest(text=f"{subject} is {state}")
        return await _stream(request, container.logs[-1], container.id)

    application = web.Application()
    application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", handle)
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, machine.ADDRESS, 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def _stream(request: web.Request, log: LogFile, container_id: str) -> web.StreamResponse:
    if not log.path.exists():
        return web.Response(text=f"unable to retrieve container logs for {container_id}")
    query = request.query
    since, room = _since(query), int(query.get("limitBytes", sys.maxsize))
    skip = 0 if query.get("timestamps") == "true" else len(stamp(0)) + 1
    tail = int(query["tailLines"]) if "tailLines" in query else None
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        async for lines in log.read(follow=query.get("follow") == "true", tail=tail):
            text = b"".join(line[skip:] for line in lines if line >= since)[:room]
            await response.write(text)
            if (room := room - len(text)) == 0:
                break
    return response


def _since(query: Mapping[str, str]) -> bytes:
    if "sinceSeconds" in query:
        return stamp(time.time_ns() - int(query["sinceSeconds"]) * 10**9)
    if "sinceTime" in query:
        return stamp(pendulum.DateTime.fromisoformat(query["sinceTime"]).int_timestamp * 10**9)
    return b""
