"""Live logs through the real trigger. For chosen timestamps or a rotation, the proxy plays the kubelet."""

import asyncio
import itertools

import pytest

from airflow_spark_lifecycle.kube import logs
from airflow_spark_lifecycle.kube.concurrency import ConcurrencyLimit, TimeSlicer
from airflow_spark_lifecycle.kube.lines import LineSplitter
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.logs import driver_log
from airflow_spark_lifecycle.logs.driver_log import DriverLogs, LogOptions
from airflow_spark_lifecycle.triggers.event import TriggerResult
from tests.support.log_files import MINUTE, Kubelet, has_shown, no_secrets, output_at_the_end, whole_output
from tests.support.proxy import answer, close, cut, hang_up, reset, silence
from tests.support.tasks import Log
from tests.support.waiting import until


async def test_a_real_containers_lines_come_once_and_in_order_however_the_stream_is_cut(stage, proxy, triggerer):
    cuts = [proxy.rule(cut(size), resource="pods/log") for size in (1, 35, 1000, 500, 20_001, 50_000)]
    staged = await stage.start("job", script="seq 3000; printf 'no line break'")
    await stage.conclude(staged)
    waiter = triggerer.start(staged, get_logs=True)

    assert await whole_output(stage.client, waiter) == [*map(str, range(1, 3001)), "no line break"]
    assert all(rule.hits for rule in cuts)


@pytest.mark.parametrize("fault", [reset, close], ids=["reset", "close"])
async def test_equal_lines_with_equal_timestamps_survive_reconnects(stage, job, proxy, triggerer, kubelet, fault):
    waiter, expected = await triggerer.waiting(job, get_logs=True), []
    # Lines from stderr can be stamped a little before the line that they follow.
    for seconds, texts in ((1.5, "aaa"), (1.5, "aa"), (1.7, "b"), (1.6, "cc"), (2.0, "a"), (1.9, "d"), (2.0, "aa")):
        kubelet.write(seconds, *texts)
        expected += texts
        await has_shown(waiter, len(expected))
        await until(lambda: proxy.interrupt(fault, resource="pods/log"))

    assert await output_at_the_end(stage, job, waiter, kubelet) == expected


@pytest.mark.parametrize("seconds_after", [(2, 3), (1, 3)], ids=["later", "amid equal timestamps"])
async def test_a_stream_that_a_rotation_silenced_goes_on_with_a_marked_gap(
    stage, job, triggerer, kubelet, monkeypatch, seconds_after
):
    monkeypatch.setattr(logs, "_SILENCE_SECONDS", 0.2)
    kubelet.write(1, "one", "two")
    waiter = await triggerer.waiting(job, get_logs=True)
    await has_shown(waiter, 2)
    kubelet.rotate()
    kubelet.write(seconds_after[0], "three")
    kubelet.write(seconds_after[1], "four")
    await waiter.logged("four")

    one, two, gap, *rest = await output_at_the_end(stage, job, waiter, kubelet)
    assert (one, two) == ("one", "two")
    assert gap.startswith(f"[gap: up to {1 if seconds_after[0] > 1 else 2}.0 s of the log are missing")
    # Nothing tells a new line from a repeat if it has the very same timestamp.
    assert rest == (["three", "four"] if seconds_after[0] > 1 else ["four"])


async def test_split_characters_invalid_bytes_and_markers(stage, job, triggerer, kubelet):
    kubelet.piece_bytes = 3
    kubelet.write(1, "日本語 🙂", b"bad \xff\xc3 bytes", "", "windows\r", "100%s", "::endgroup::")
    waiter = await triggerer.waiting(job, get_logs=True)
    output = await output_at_the_end(stage, job, waiter, kubelet)
    assert output == ["日本語 🙂", "bad \ufffd\ufffd bytes", "", "windows", "100%s", ":: endgroup ::"]


async def test_a_huge_line_is_cut_and_marked(stage, job, triggerer, kubelet):
    kubelet.write(1, "before", "x" * 3_000_000, "after")
    waiter = await triggerer.waiting(job, get_logs=True)
    await has_shown(waiter, 3)
    first, huge, last = await output_at_the_end(stage, job, waiter, kubelet)
    assert (first, huge[-7:], last) == ("before", "x [cut]", "after")
    assert len(huge) <= logs.LINE_LIMIT


def test_a_line_that_never_ends_takes_bounded_memory():
    splitter = LineSplitter(100)
    assert [line for _ in range(1000) for line in splitter.feed(b"x" * 1000)] == []
    assert splitter.flush() == b"x" * 100


async def test_tail_only_reads_nothing_until_the_end(stage, job, proxy, triggerer, kubelet):
    kubelet.write(1, *"abcde")
    waiter = await triggerer.waiting(job, get_logs=True, log_tail_lines=2)
    assert await output_at_the_end(stage, job, waiter, kubelet) == ["d", "e"]
    assert [seen.query["follow"] for seen in proxy.seen(resource="pods/log")] == ["false"]


async def test_a_log_that_the_node_has_dropped_is_a_marked_gap(stage, job, proxy, triggerer):
    proxy.rule(answer(200, text="unable to retrieve container logs for containerd://1"), resource="pods/log")
    waiter = await triggerer.waiting(job, get_logs=True)
    await stage.end(job)
    assert await waiter.status() == "success"
    assert waiter.output == ["[gap: the node has removed the log, so all of it is missing]"]


@pytest.mark.parametrize("fault", [answer(403), answer(500), hang_up], ids=[403, 500, "hang-up"])
async def test_a_log_that_cannot_be_read_is_a_warning(stage, job, proxy, client, triggerer, fault):
    proxy.rule(fault, resource="pods/log", times=None)
    waiter = await triggerer.waiting(job, get_logs=True)
    await stage.end(job)
    assert await waiter.status() == "success"
    worker_log = Log()
    result = TriggerResult.from_json(await waiter.event()).result
    await DriverLogs(LogOptions(enabled=True, catch_up_seconds=600), TaskLog(worker_log)).read_rest(
        client, result, no_secrets
    )
    assert "Could not read the log of job-driver" in f"{waiter.log} {worker_log}"


async def test_a_passing_refusal_does_not_end_the_log(stage, job, proxy, triggerer):
    proxy.rule(answer(403), resource="pods/log", times=2)
    kubelet = Kubelet(proxy)
    kubelet.write(1, "hello")
    waiter = await triggerer.waiting(job, get_logs=True)
    await until(lambda: waiter.output or "Could not" in str(waiter.log))
    assert await output_at_the_end(stage, job, waiter, kubelet) == ["hello"]


async def chatter(exchange):
    await exchange.begin()
    for number in itertools.count():
        await exchange.write(f"{MINUTE}01.{number:09d}Z chatter\n".encode() * 100)
        await asyncio.sleep(0.001)


@pytest.mark.parametrize("fault", [silence, cut(0, then=silence), chatter], ids=["no headers", "silent", "chatty"])
async def test_logs_that_never_end_hold_up_no_outcome_and_no_release(stage, proxy, triggerer, monkeypatch, fault):
    monkeypatch.setattr(driver_log, "_DRAIN_SECONDS", 0.1)
    proxy.rule(fault, resource="pods/log", times=None)
    jobs = await stage.start_many(3)
    waiters = [await triggerer.waiting(each, get_logs=True) for each in jobs]
    await until(lambda: len(proxy.seen(resource="pods/log")) >= len(jobs))

    await stage.end(jobs[0])

    event = await waiters[0].event()
    assert (event["status"], event["unread_log"]["pod"]) == ("success", jobs[0].driver.name)
    assert await stage.settled() == {jobs[0].name}


async def test_the_worker_takes_up_a_log_where_the_trigger_left_it(stage, job, proxy, client, triggerer, monkeypatch):
    monkeypatch.setattr(driver_log, "_DRAIN_SECONDS", 0.05)
    stalled = proxy.rule(silence, resource="pods/log", skip=1, times=None)
    kubelet = Kubelet(proxy)
    kubelet.write(1, "same", "same")
    waiter = await triggerer.waiting(job, get_logs=True)
    await has_shown(waiter, 2)
    proxy.interrupt(silence, resource="pods/log")
    kubelet.write(1, "same", "last")
    await stage.end(job)
    await waiter.event()
    stalled.lift()

    assert await whole_output(client, waiter) == ["same", "same", "same", "last"]


async def test_those_who_hang_in_a_lane_let_others_by():
    lane, entered = ConcurrencyLimit(2, counts_for_seconds=0.01), []

    async def hang():
        async with lane.slot():
            entered.append(True)
            await asyncio.Event().wait()

    tasks = [asyncio.create_task(hang()) for _ in range(5)]
    await asyncio.sleep(0)
    assert len(entered) == 2
    await until(lambda: len(entered) == 5)
    for task in tasks:
        task.cancel()


async def test_however_many_logs_have_lines_the_loop_runs_between_any_two_turns():
    turns, steps = TimeSlicer(), []
    readers = asyncio.gather(*(turns.for_each(["line"], steps.append) for _ in range(50)))
    while not readers.done():
        steps.append("loop")
        await asyncio.sleep(0)
    assert steps.count("line") == 50
    assert ("line", "line") not in itertools.pairwise(steps)
