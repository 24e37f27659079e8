"""Many triggers on one event loop."""

import asyncio
import gc
import uuid
from collections import Counter

import pytest

from airflow_spark_lifecycle.kube import client as client_module
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.resources import PODS
from airflow_spark_lifecycle.lifecycle import informer
from airflow_spark_lifecycle.lifecycle.monitor import Monitor
from airflow_spark_lifecycle.lifecycle.task_log import SILENT
from airflow_spark_lifecycle.model.wait_spec import WaitSpec
from tests.support.proxy import after, answer, expire, reset, silence
from tests.support.sandbox import new_namespace
from tests.support.stage import NODE, Stage, in_parallel
from tests.support.triggerer import open_watches
from tests.support.waiting import until


async def all_waiting(triggerer, jobs):
    waiters = [triggerer.start(each) for each in jobs]
    for waiter in waiters:
        await waiter.logged("is running")
    return waiters


async def test_one_watch_for_each_namespace_and_kind_which_the_last_waiter_closes(stand_ins, stage, proxy, triggerer):
    elsewhere = Stage(stage.client, new_namespace(stand_ins))
    jobs, far = await stage.start_many(3), await elsewhere.start("job")
    waiters = [await triggerer.waiting(each) for each in (*jobs[:2], far)]
    waiters.append(await triggerer.waiting(jobs[2], wait_spec=None))
    here, there = ({(each.namespace, kind): 1 for kind in ("pods", "sparkapplications")} for each in (stage, elsewhere))
    await until(lambda: open_watches(proxy), lambda found: found == here | there)

    await stage.end(jobs[0])
    await elsewhere.end(far)
    await waiters[1].cancel()
    assert [await waiters[number].status() for number in (0, 2)] == ["success"] * 2
    await until(lambda: open_watches(proxy), lambda found: found == here)

    await stage.end(jobs[2])
    assert await waiters[3].status() == "success"
    await until(lambda: open_watches(proxy), lambda found: not found)
    assert len(proxy.seen(verb="watch")) == 4
    await until(lambda: asyncio.all_tasks(), lambda tasks: tasks == {asyncio.current_task()})


async def test_a_worker_watches_only_its_own_application(stage, proxy, client):
    staged = await stage.start("job")
    waiting = asyncio.create_task(Monitor(Cluster(client), WaitSpec.from_json(staged.wait_spec), SILENT).wait())
    await until(lambda: len(open_watches(proxy)) == 2)
    await stage.end(staged)

    assert (await waiting).outcome.succeeded
    for seen in proxy.seen(verb=("list", "watch")):
        assert "name=job" in seen.query.get("labelSelector", "") + seen.query.get("fieldSelector", "")


async def test_nothing_is_kept_of_drivers_that_no_trigger_waits_for(stage, triggerer):
    mark = uuid.uuid4().hex

    async def add_other_driver(number):
        labels = {"spark-role": "driver", "sparkoperator.k8s.io/app-name": f"{mark}-{number}"}
        spec = {"nodeName": NODE, "containers": [{"name": "main", "image": "spark"}]}
        body = {"metadata": {"name": f"{mark}-{number}", "labels": labels}, "spec": spec}
        await stage.client.create(PODS, stage.namespace, body)

    await in_parallel(add_other_driver, range(20))
    staying, leaving = await stage.start_many(2)
    _, last_notified = await all_waiting(triggerer, [staying, leaving])
    await in_parallel(add_other_driver, range(20, 40))
    await stage.end(leaving)
    await last_notified.event()

    gc.collect()
    kept = {each for each in reachable_from(asyncio.all_tasks()) if type(each) is str and each.startswith(f"{mark}-")}
    assert not kept


def reachable_from(roots):
    seen, queue = set(), list(roots)
    while queue:
        if id(each := queue.pop()) not in seen:
            seen.add(id(each))
            queue.extend(gc.get_referents(each))
            yield each


async def test_a_slow_a_failing_and_a_cancelled_waiter_affect_no_other(stage, proxy, triggerer, monkeypatch):
    jobs = [await stage.start(name) for name in ("cancelled", "slow", "failing", "fine")]
    read_driver = informer.as_driver

    def read_with_a_bug(backend, pod):
        if pod["metadata"]["name"] == "failing-driver" and pod["status"]["phase"] == "Succeeded":
            raise RuntimeError("a bug")
        return read_driver(backend, pod)

    monkeypatch.setattr(informer, "as_driver", read_with_a_bug)
    hanging = proxy.rule(silence, verb="patch", name="slow", times=None)
    cancelled, slow, failing, fine = await all_waiting(triggerer, jobs)

    await cancelled.cancel()
    for staged in jobs[:3]:
        await stage.end(staged)
    assert await failing.status() == "RuntimeError: a bug"
    await until(lambda: hanging.hits)
    await stage.end(jobs[3])

    assert await fine.status() == "success"
    assert not slow.task.done()
    assert len(proxy.seen(verb="watch")) == 2


async def test_each_line_lands_in_its_own_tasks_log(stage, proxy, triggerer):
    jobs = [await stage.start(name) for name in ("alpha", "beta")]
    for staged in jobs:
        log = answer(200, text=f"2030-01-01T00:00:00Z output of {staged.name}\n")
        proxy.rule(log, resource="pods/log", name=staged.driver.name, times=None)
    alpha, beta = [await triggerer.waiting(each, get_logs=True) for each in jobs]
    await until(lambda: len(open_watches(proxy)) == 2)
    proxy.interrupt(reset, verb="watch")
    for staged in jobs:
        await stage.end(staged)
    assert [await alpha.status(), await beta.status()] == ["success"] * 2

    assert (alpha.output, beta.output) == (["output of alpha"], ["output of beta"])
    assert "beta" not in str(alpha.log)
    assert "alpha" not in str(beta.log)
    assert "broke off" in str(triggerer.logs[None])
    assert "broke off" not in str(alpha.log + beta.log)


@pytest.mark.parametrize("source", ["storage", "cache"])
async def test_a_new_subscriber_misses_nothing_that_happens_while_it_reads(stage, proxy, triggerer, source):
    first, second, third = await stage.start_many(3)
    _, last = await all_waiting(triggerer, [first, third])
    if source == "cache":
        await stage.end(third)
        await last.event()
    loop = asyncio.get_running_loop()
    ending = after(lambda seen: asyncio.run_coroutine_threadsafe(stage.end(second), loop).result())
    rule = proxy.rule(ending, verb="list", resource="pods")

    assert await triggerer.start(second).status() == "success"
    assert rule.hits == 1
    assert ("resourceVersion" in proxy.seen(verb="list", resource="pods")[1].query) == (source == "cache")


async def test_many_triggers_that_start_together_share_one_list_from_the_cache(stage, proxy, triggerer, monkeypatch):
    monkeypatch.setattr(client_module, "_PAGE_SIZE", 5)
    jobs, waiters = await stage.start_many(12), []
    for staged in jobs:
        waiters.append(triggerer.start(staged))
        # Airflow's triggerer starts one in every second pass of its event loop.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
    for waiter in waiters:
        await waiter.logged("is running")

    def first_pages():
        return [each.query for each in proxy.seen(verb="list", resource="pods") if "continue" not in each.query]

    assert ["resourceVersion" in query for query in first_pages()] == [True]

    await until(lambda: len(open_watches(proxy)) == 2)
    proxy.interrupt(expire, verb="watch")
    await until(lambda: len(proxy.seen(verb="watch", status=200)) == 4)
    assert ["resourceVersion" in query for query in first_pages()] == [True, False]
    await in_parallel(stage.end, jobs)
    assert {await waiter.status() for waiter in waiters} == {"success"}


async def test_a_list_that_the_cache_cannot_serve_is_read_from_storage(stage, proxy, triggerer):
    refusal = proxy.rule(answer(410), verb="list", times=None, when=lambda seen: "resourceVersion" in seen.query)
    await all_waiting(triggerer, await stage.start_many(12))
    assert refusal.hits == 2


async def test_two_triggers_for_one_application_both_report_and_it_is_recorded_once(stage, triggerer):
    staged = await stage.start("job")
    waiters = await all_waiting(triggerer, [staged, staged])
    await stage.end(staged)
    assert [await waiter.status() for waiter in waiters] == ["success"] * 2
    assert await stage.settled() == {"job"}


async def test_a_restart_and_a_mass_ending_flood_nothing(stage, proxy, triggerer):
    jobs = await stage.start_many(40)
    waiters = await all_waiting(triggerer, jobs[:20])
    waiters += await all_waiting(triggerer, jobs[20:])
    await until(lambda: len(open_watches(proxy)) == 2)
    assert Counter(each.verb for each in proxy.requests) == {"create": 1, "list": 4, "watch": 2}

    at_once = []
    proxy.rule(after(lambda seen: at_once.append(len(proxy.seen(verb="patch", status=None)))), verb="patch", times=None)
    proxy.interrupt(silence, verb="watch")
    await in_parallel(stage.end, jobs)
    proxy.interrupt(reset, verb="watch")

    assert {await waiter.status() for waiter in waiters} == {"success"}
    assert await stage.settled() == {each.name for each in jobs}
    assert len(proxy.seen(verb=("patch", "get"))) == 2 * len(jobs)
    assert max(at_once) < len(jobs) / 2
