"""The triggerer's log budget, on a real socket. The test plays Airflow's supervisor, which reads the other end."""

import asyncio
import json
import logging
import socket
import sys

import pytest
import structlog

from airflow_spark_lifecycle import compat
from airflow_spark_lifecycle.spark.log import level_of
from airflow_spark_lifecycle.triggers import shared_log
from airflow_spark_lifecycle.triggers.shared_log import LogBudget, QueuedTaskLog
from tests.support.waiting import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ONLY LINUX TELLS HOW FULL A SOCKET IS")


class Supervisor:
    """Counts the writes that would have blocked the event loop."""

    def __init__(self, monkeypatch):
        self.ours, self._theirs = socket.socketpair()
        self.ours.setblocking(False)
        self._theirs.setblocking(False)
        self._file, self._received, self.blocked = self.ours.makefile("wb", buffering=0), b"", 0
        factory = structlog.BytesLoggerFactory(self._file)
        monkeypatch.setattr(structlog, "get_config", lambda: {"logger_factory": factory})
        self.backlog = compat.log_socket_backlog()
        self.budget = LogBudget(self.backlog)

    def info(self, message, text):
        try:
            self.ours.sendall(json.dumps({"event": text, "context": "x" * 300}).encode() + b"\n")
        except BlockingIOError:
            self.blocked += 1

    @property
    def lines(self):
        return [json.loads(line)["event"] for line in self._received.split(b"\n")[:-1]]

    async def read_until(self, task):
        while not task.done():
            if self.backlog():
                self._received += self._theirs.recv(4096)
            await asyncio.sleep(0.001)

    def close(self):
        for each in (self._file, self.ours, self._theirs):
            each.close()


@pytest.fixture
def supervisor(monkeypatch):
    monkeypatch.setattr(shared_log, "_BYTES_PER_SECOND", 10**9)
    monkeypatch.setattr(shared_log, "_POLL_SECONDS", 0.001)
    monkeypatch.setattr(shared_log, "_TIMEOUT_SECONDS", 3600)
    supervisor = Supervisor(monkeypatch)
    yield supervisor
    supervisor.close()


async def copy(task_log, name, lines):
    for line in lines:
        await task_log.wait_for_room()
        task_log.output(name, line)
    task_log.close_group()
    await task_log.wait_until_stored()


async def test_no_write_blocks_and_a_trigger_ends_only_once_its_last_line_is_read(supervisor):
    async def trigger(name):
        await copy(QueuedTaskLog(supervisor, supervisor.budget), name, [f"{name} {number}" for number in range(20)])
        return [line for line in supervisor.lines if line.startswith(f"{name} ")]

    triggers = asyncio.gather(*map(trigger, range(100)))
    await supervisor.read_until(triggers)

    assert triggers.result() == [[f"{name} {number}" for number in range(20)] for name in range(100)]
    assert not supervisor.blocked


async def test_a_line_of_control_characters_fits_into_the_socket(supervisor):
    copying = asyncio.create_task(copy(QueuedTaskLog(supervisor, supervisor.budget), "job", ["\1" * 65_000] * 3))
    await supervisor.read_until(copying)

    assert [line[-7:] for line in supervisor.lines[1:-1]] == ["\1 [cut]"] * 3
    assert not supervisor.blocked


async def test_a_quiet_trigger_goes_before_those_that_have_had_their_turn(supervisor):
    def start(name, count):
        return asyncio.create_task(copy(QueuedTaskLog(supervisor, supervisor.budget), name, [name] * count))

    chatty = [start("chatty", 10_000) for _ in range(40)]
    await supervisor.read_until(asyncio.create_task(until(lambda: len(supervisor.lines) > 1000)))
    before = len(supervisor.lines)
    await supervisor.read_until(start("quiet", 1))
    for task in chatty:
        task.cancel()

    # The others' batches have 12 lines each, so the back of the queue would be 480 lines away.
    assert supervisor.lines.index("quiet") - before < 150


async def test_lines_go_out_in_the_end_although_the_socket_is_never_empty(supervisor, monkeypatch):
    monkeypatch.setattr(shared_log, "_TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr(shared_log, "_CROWDED_TIMEOUT_SECONDS", 0.01)
    supervisor.info("%s", "another provider's line")
    waiting = supervisor.backlog()

    await copy(QueuedTaskLog(supervisor, supervisor.budget), "job", ["hello"])

    assert supervisor.backlog() > waiting > 0


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("26/01/02 07:12:27 WARN NativeCodeLoader: Unable to load", logging.WARNING),
        ("26/01/02 07:12:27 ERROR TaskSetManager: Task 0 failed 4 times", logging.ERROR),
        ("2026-01-02T07:12:27,123 WARN [main] org.apache.spark.SparkConf - Note", logging.WARNING),
        ("2026-01-02 07:12:27.123 [dag-scheduler] FATAL Boom", logging.ERROR),
        ('{"ts":"2026-01-02T07:12:27.123Z","level":"ERROR","msg":"Lost executor"}', logging.ERROR),
        ('{"ts":"2026-01-02T07:12:27.123Z","level":"INFO","msg":"\\"level\\":\\"ERROR\\""}', logging.INFO),
        ("26/01/02 07:12:27 INFO Job: ERROR count is 0", logging.INFO),
        ("26/01/02 07:12:27 ERRORS none", logging.INFO),
        ("| ERROR | 17 |", logging.INFO),
    ],
)
def test_a_line_gets_sparks_own_level(line, level):
    assert level_of(line) == level
