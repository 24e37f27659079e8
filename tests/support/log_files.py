"""A log file with chosen timestamps, served by the proxy in the kubelet's place, and what a task shows of it."""

import asyncio

from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.logs.driver_log import DriverLogs, LogOptions
from airflow_spark_lifecycle.masking import KnownSecrets
from airflow_spark_lifecycle.triggers.event import TriggerResult
from tests.support.tasks import Log
from tests.support.waiting import until

MINUTE = "2030-01-01T00:00:"


class Kubelet:
    """Serves one log file: from a whole second on, or its tail, and follows it."""

    def __init__(self, proxy):
        self.file, self.is_running, self.piece_bytes = [], True, 2**16
        self.rule = proxy.rule(self._serve, resource="pods/log", times=None)

    def write(self, seconds, *texts):
        stamp = f"{MINUTE}{seconds:012.9f}Z ".encode()
        self.file += [stamp + (text if isinstance(text, bytes) else text.encode()) + b"\n" for text in texts]

    def rotate(self):
        self.file = []

    async def _serve(self, exchange):
        query, file = exchange.seen.query, self.file
        since = query.get("sinceTime", "").removesuffix("Z").encode()
        position = max(0, len(file) - int(query.get("tailLines", len(file))))
        await exchange.begin()
        while True:
            goes_on, lines = self.is_running and query["follow"] == "true", file[position:]
            position += len(lines)
            data = b"".join(line for line in lines if line >= since)
            for start in range(0, len(data), self.piece_bytes):
                await exchange.write(data[start : start + self.piece_bytes])
                await asyncio.sleep(0.001)
            if not goes_on:
                return
            await asyncio.sleep(0.005)


async def output_at_the_end(stage, job, waiter, kubelet):
    kubelet.is_running = False
    await stage.end(job)
    return await whole_output(stage.client, waiter)


async def whole_output(client, waiter):
    """With what the worker would add, had the trigger not got to the end."""
    report, rest = await resume(client, waiter)
    assert report.outcome.succeeded
    return waiter.output + rest


async def no_secrets(masking_key):
    return KnownSecrets()


async def resume(client, waiter, catch_up_seconds=600):
    """What the worker makes of the trigger's event: the report, and the lines that it shows."""
    report, log = TriggerResult.from_json(await waiter.event()).result, Log()
    relay = DriverLogs(LogOptions(enabled=True, catch_up_seconds=catch_up_seconds), TaskLog(log))
    return await relay.read_rest(client, report, no_secrets), log.lines[1:-1]


async def has_shown(waiter, count):
    await until(lambda: waiter.output, lambda output: len(output) >= count)
