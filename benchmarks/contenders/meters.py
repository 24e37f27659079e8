"""What a contender measures of itself, in the same way whichever it is."""

import asyncio
import functools
import gc
import time
from collections import Counter
from urllib.parse import urlsplit

import aiohttp
import psutil
import urllib3

_TICK_SECONDS = 0.01
requests = Counter()


def count_requests():
    """At the two HTTP libraries, under every Kubernetes client."""
    send_async, send = aiohttp.ClientSession._request, urllib3.HTTPConnectionPool.urlopen

    @functools.wraps(send_async)
    def counted_async(self, method, url, **options):
        requests[_kind(method, f"{url}?{'&'.join(dict(options.get('params') or ()))}")] += 1
        return send_async(self, method, url, **options)

    @functools.wraps(send)
    def counted(self, method, url, *arguments, **options):
        requests[_kind(method, url)] += 1
        return send(self, method, url, *arguments, **options)

    aiohttp.ClientSession._request, urllib3.HTTPConnectionPool.urlopen = counted_async, counted


def _kind(method, url):
    parts = urlsplit(url)
    return "permission check" if "selfsubject" in parts.path else "watch" if "watch" in parts.query else method


def reading():
    memory = psutil.Process().memory_info().rss
    return {"at": time.monotonic(), "cpu": time.process_time(), "memory": memory, "requests": dict(requests)}


class Watchdog:
    """The longest that a short sleep on this event loop has been overdue."""

    def __init__(self):
        self.longest_seconds = self.longest_cpu_seconds = self.longest_collection_seconds = 0
        self.longest_other_seconds = self._collecting_seconds = 0
        gc.callbacks.append(self._time_collection)
        self._task = asyncio.create_task(self._tick())

    def _time_collection(self, phase, info):
        if phase == "start":
            self._collecting_since = time.monotonic()
        else:
            seconds = time.monotonic() - self._collecting_since
            self._collecting_seconds += seconds
            self.longest_collection_seconds = max(self.longest_collection_seconds, seconds)

    async def _tick(self):
        while True:
            wall, cpu, self._collecting_seconds = time.monotonic(), time.thread_time(), 0
            await asyncio.sleep(_TICK_SECONDS)
            overdue = time.monotonic() - wall - _TICK_SECONDS
            self.longest_seconds = max(self.longest_seconds, overdue)
            self.longest_other_seconds = max(self.longest_other_seconds, overdue - self._collecting_seconds)
            self.longest_cpu_seconds = max(self.longest_cpu_seconds, time.thread_time() - cpu)

    async def stop(self):
        await asyncio.sleep(2 * _TICK_SECONDS)
        self._task.cancel()
        gc.callbacks.remove(self._time_collection)
        return {
            "blocked_seconds": self.longest_seconds,
            "blocked_cpu_seconds": self.longest_cpu_seconds,
            "blocked_seconds_without_collections": self.longest_other_seconds,
            "garbage_collection_seconds": self.longest_collection_seconds,
        }
