"""A job that ends while its trigger can't see it."""

import pytest

from airflow_spark_lifecycle.kube import client as client_module
from airflow_spark_lifecycle.kube import watch
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.sandbox.merge import merge
from tests.support.proxy import answer, close, cut, drop_reply, expire, reset, silence
from tests.support.waiting import until


async def go_blind(proxy):
    await until(lambda: len(proxy.seen(verb="watch", status=200, is_open=True)) == 2)
    assert proxy.interrupt(silence, verb="watch") == 2


def full_lists(proxy):
    return proxy.seen(verb="list", resource="sparkapplications")


@pytest.mark.parametrize(("ending", "lists"), [(close, 1), (reset, 1), (expire, 2)], ids=["close", "reset", "410"])
async def test_the_job_ends_in_a_gap(stage, proxy, triggerer, ending, lists):
    staged = await stage.start("job")
    waiter = await triggerer.waiting(staged)
    await go_blind(proxy)
    await stage.end(staged)
    proxy.interrupt(ending, verb="watch")

    assert await waiter.status() == "success"
    assert await stage.settled() == {"job"}
    assert len(full_lists(proxy)) == lists


@pytest.mark.parametrize(
    "fault",
    [answer(410), answer(504, "Too large resource version"), answer(429), answer(503), answer(403), cut(100)],
    ids=["410", "too large", "429", "503", "403", "half an event"],
)
async def test_the_job_ends_in_a_gap_and_the_next_watch_fails_too(stage, proxy, triggerer, fault):
    staged = await stage.start("job")
    waiter = await triggerer.waiting(staged)
    await go_blind(proxy)
    await stage.end(staged, 3)
    rule = proxy.rule(fault, verb="watch", resource="pods")
    proxy.interrupt(close, verb="watch", resource="pods")

    event = await waiter.event()
    assert (event["status"], event["outcome"]["exit_code"], rule.hits) == ("failed", 3, 1)


@pytest.mark.parametrize("fault", [silence, cut(0, then=silence)], ids=["no headers", "no events"])
async def test_the_job_ends_while_the_watches_are_silent(stage, proxy, triggerer, monkeypatch, fault):
    monkeypatch.setattr(watch, "_WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(watch, "_SILENCE_MARGIN_SECONDS", -0.5)
    staged, silent = await stage.start("job"), proxy.rule(fault, verb="watch", times=None)
    waiter = await triggerer.waiting(staged)
    await stage.end(staged)
    await until(lambda: silent.hits >= 2)
    monkeypatch.setattr(watch, "_SILENCE_MARGIN_SECONDS", 10)
    silent.lift()

    assert await waiter.status() == "success"


async def test_a_driver_and_its_application_that_went_in_the_gap_are_missed(stage, proxy, triggerer):
    staged = await stage.start("job")
    waiter = await triggerer.waiting(staged)
    await go_blind(proxy)
    for ref in (staged.driver, staged.application):
        await merge(stage.client, ref, {"metadata": {"finalizers": None}})
        await stage.client.delete(ref, grace_seconds=0)
    proxy.interrupt(expire, verb="watch")

    assert await waiter.status() == "failed"


async def test_a_relist_is_paged_and_concludes_nothing_before_its_last_page(stage, proxy, triggerer, monkeypatch):
    monkeypatch.setattr(client_module, "_PAGE_SIZE", 1)
    last = (await stage.start_many(3))[-1]
    waiter = await triggerer.waiting(last)
    await go_blind(proxy)
    expiry = proxy.rule(answer(410), times=2, when=lambda seen: "continue" in seen.query)
    proxy.interrupt(expire, verb="watch")
    await until(lambda: len(proxy.seen(verb="watch", status=200)) == 4)
    await stage.end(last)

    assert await waiter.status() == "success"
    assert expiry.hits == 2
    assert not proxy.seen(verb="get")


@pytest.mark.parametrize("begins", ["before the trigger", "during the wait"])
async def test_an_outage_longer_than_any_request_waits_costs_no_job(stage, proxy, triggerer, monkeypatch, begins):
    monkeypatch.setattr(Client.__init__, "__defaults__", (0.02,))
    staged = await stage.start("job")
    waiter = await triggerer.waiting(staged) if begins == "during the wait" else None
    with proxy.down():
        waiter = waiter or triggerer.start(staged)
        await stage.end(staged)
        await until(lambda: len(proxy.seen(status=None)) >= 20)
        assert not waiter.task.done()

    assert await waiter.status() == "success"
    assert await stage.settled() == {"job"}


async def test_a_watch_that_closes_at_once_is_reopened_ever_more_slowly(stage, proxy, triggerer, monkeypatch):
    # On a busy machine, "at once" can take longer than a healthy watch has to last.
    monkeypatch.setattr(watch, "_HEALTHY_SECONDS", 3600)
    proxy.rule(close, verb="watch", resource="pods", times=None)
    await triggerer.waiting(await stage.start("job"))
    watches = await until(lambda: proxy.seen(verb="watch", resource="pods"), lambda seen: len(seen) >= 7)
    assert watches[6].at - watches[5].at >= 0.005 * 2**5


@pytest.mark.parametrize("fault", [answer(409), answer(429), answer(503), drop_reply], ids=[409, 429, 503, "lost"])
async def test_the_record_and_the_release_outlast_faults(stage, proxy, triggerer, fault):
    staged = await stage.start("job")
    rules = [proxy.rule(fault, verb="patch", resource=each) for each in ("sparkapplications", "pods")]
    waiter = await triggerer.waiting(staged)
    await stage.end(staged)

    assert await waiter.status() == "success"
    assert await stage.settled() == {"job"}
    assert [rule.hits for rule in rules] == [1, 1]


async def test_a_watch_that_stays_forbidden_is_an_error_and_no_outcome(stage, proxy, triggerer):
    proxy.rule(answer(403, "cannot watch pods"), verb="watch", resource="pods", times=None)
    event = await triggerer.start(await stage.start("job")).event()
    assert (event["status"], "cannot watch pods" in event["message"]) == ("error", True)
    assert not proxy.seen(is_write=True)


async def test_an_event_of_a_quarter_megabyte_is_read(stage, triggerer):
    staged = await stage.start("job")
    waiter = await triggerer.waiting(staged)
    await merge(stage.client, staged.driver, {"metadata": {"annotations": {"big": "é" * 125_000}}})
    await stage.end(staged)
    assert await waiter.status() == "success"
