"""What following executors costs, and what is left of it after a restart or an outage."""

import pendulum
import pytest

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.diagnosis.explain import explained
from airflow_spark_lifecycle.executors import informer, stall_check, tracker
from airflow_spark_lifecycle.kube import watch
from airflow_spark_lifecycle.kube.resources import annotations_of
from airflow_spark_lifecycle.lifecycle import monitor
from airflow_spark_lifecycle.lifecycle.task_log import SILENT
from airflow_spark_lifecycle.model.driver import read_driver
from airflow_spark_lifecycle.model.metadata_keys import EXECUTORS_ANNOTATION
from airflow_spark_lifecycle.model.wait_spec import JobOptions
from airflow_spark_lifecycle.report.usage import Usage
from airflow_spark_lifecycle.sandbox.merge import merge
from airflow_spark_lifecycle.triggers.event import TriggerResult
from tests.diagnosis.replay import log_of
from tests.support.executor_pods import ScriptedExecutors, exited, running, waiting
from tests.support.log_files import MINUTE
from tests.support.proxy import answer, reset, silence
from tests.support.stage import in_parallel
from tests.support.triggerer import open_watches
from tests.support.waiting import until


@pytest.fixture
async def executors(stage, job):
    return ScriptedExecutors(stage.client, await stage.client.reread(job.driver))


def with_options(job, **options):
    return {"assignment": {**job.wait_spec, "terms": {**job.wait_spec["terms"], **options}}}


async def diagnosed(waiter):
    return explained(TriggerResult.from_json(await waiter.event()).result).end_state


async def notes_of(stage, job):
    return annotations_of(await stage.client.reread(job.driver)).get(EXECUTORS_ANNOTATION, "")


async def test_changes_of_executors_need_no_request_and_no_reconcile(job, executors, proxy, triggerer, monkeypatch):
    first = await executors.add(0, running())
    waiter = await triggerer.waiting(job)
    await waiter.logged("Executors: 1 running.")
    await until(lambda: open_watches(proxy).total() == 2)
    before, judged = len(proxy.seen(when=lambda seen: seen.verb != "watch")), []
    monkeypatch.setattr(monitor, "judge", lambda *arguments: judged.append(arguments))

    await in_parallel(lambda number: executors.add(number, running()), range(1, 20))
    await executors.lose(first, exited(0, "Completed"))
    await executors.add(20, waiting("ErrImagePull", "no route"))

    await waiter.logged("Executors: 19 running, 1 starting (ErrImagePull: no route).")
    assert (len(proxy.seen(when=lambda seen: seen.verb != "watch")), judged) == (before, [])
    assert open_watches(proxy).total() == 2


async def test_a_loss_outlives_its_pod_and_the_trigger(stage, job, executors, kubelet, proxy, triggerer):
    pod = await executors.add(1, running())
    first = await triggerer.waiting(job)
    await first.logged("1 running")
    await executors.lose(pod, exited(0, "OOMKilled"))
    await until(lambda: notes_of(stage, job))
    await first.cancel()

    second = await triggerer.waiting(job)
    kubelet.write(1, *log_of("worker-memory"))
    await stage.end(job, 1)

    assert (await diagnosed(second)).cause == "executor_out_of_memory"
    assert len(proxy.seen(verb="patch", name=job.name)) == 1, "Only the record is written on the application."


async def test_a_failure_waits_for_the_status_of_the_executor_that_it_names(stage, job, executors, kubelet, triggerer):
    pod = await executors.add(1, running())
    waiter = await triggerer.waiting(job)
    kubelet.write(1, *log_of("worker-memory"))
    await stage.end(job, 1)
    await until(stage.settled)

    await executors.lose(pod, exited(0, "OOMKilled"))

    assert (await diagnosed(waiter)).cause == "executor_out_of_memory"


async def test_another_tools_executors_are_found_by_sparks_label(job, executors, triggerer):
    await executors.add(1, running())

    await triggerer.start(job, assignment=None).logged("Executors: 1 running.")


async def test_a_limit_goes_on_counting_after_a_restart(stage, job, executors, triggerer, monkeypatch):
    for module in (tracker, stall_check):
        monkeypatch.setattr(module, "WARNING_SECONDS", 0.1)
    await executors.add(1, waiting("ContainerCreating"))
    first = await triggerer.waiting(job)
    await first.logged("none has started. The job is stopped if that lasts for 600 s (startup_timeout_seconds).")
    notes = await until(lambda: notes_of(stage, job))
    await first.cancel()
    year = notes.partition('"executor_startup_timeout":"')[2][:4]
    years_earlier = {EXECUTORS_ANNOTATION: notes.replace(f'"{year}-', f'"{int(year) - 4}-')}
    await merge(stage.client, job.driver, {"metadata": {"annotations": years_earlier}})

    assert (await diagnosed(triggerer.start(job))).cause == "executor_startup_timeout"


@pytest.mark.slow
async def test_an_executor_that_goes_unseen_counts_for_as_long_as_the_watch_worked(
    stage, job, executors, proxy, triggerer, monkeypatch
):
    monkeypatch.setattr(watch, "_WATCH_SECONDS", (1, 1))
    pod, watches = await executors.add(1, running()), {"verb": "watch", "resource": "pods"}
    waiter = await triggerer.waiting(job)
    await until(lambda: len(proxy.seen(**watches)) >= 7)
    blind = proxy.rule(answer(503), times=None, **watches)
    await until(lambda: blind.hits)
    before = clock.now().diff(pendulum.parse((await stage.client.reread(pod))["metadata"]["creationTimestamp"]))

    await executors.lose(pod, exited(0, "Completed"))
    proxy.rule(answer(410), **watches)
    blind.lift()
    await waiter.logged("Executors: 0 running")
    await stage.end(job)

    usage = TriggerResult.from_json(await waiter.event()).result.get(Usage)
    assert 5 <= usage.executors.pods.pod_seconds <= before.total_seconds()
    assert usage.executors.started == 1


@pytest.mark.slow
@pytest.mark.parametrize("is_replaced", [False, True])
async def test_a_watch_that_lags_stops_no_job(stage, job, executors, proxy, triggerer, is_replaced):
    pod = await executors.add(1, waiting("ContainerCreating"))
    lag = proxy.rule(silence, verb="watch", resource="pods", times=None)
    confirming = {"verb": "list", "when": lambda seen: "executor" in seen.query.get("labelSelector", "")}
    outage = proxy.rule(answer(503), times=None, **confirming)
    waiter = await triggerer.waiting(job, **with_options(job, startup_seconds=0.1))
    await until(lambda: outage.hits)

    await executors.change(pod, running())
    if is_replaced:
        await executors.lose(pod, exited(0, "Completed"))
        pod = await executors.add(2, waiting("ContainerCreating"))
    outage.lift()
    await until(lambda: proxy.seen(status=200, **confirming))
    await executors.change(pod, running())
    lag.lift()
    proxy.interrupt(reset, verb="watch")
    await waiter.logged("1 running")
    await stage.end(job)

    assert await waiter.status() == "success"
    assert not proxy.seen(verb="delete")


async def test_a_pod_that_cannot_be_read_changes_no_result(stage, job, executors, triggerer, monkeypatch):
    monkeypatch.setattr(informer, "read_executor", lambda pod: 1 / 0)
    waiter = await triggerer.waiting(job)
    await executors.add(1, running())
    await waiter.logged("Following the executors failed")
    await stage.end(job)

    assert await waiter.status() == "success"
    assert str(waiter.log).count("ZeroDivisionError") == 1


async def test_a_refusal_ends_the_job_at_a_limit_that_is_hours_after_the_last_look(job, client, kubelet, monkeypatch):
    driver, now = read_driver(await client.reread(job.driver)), pendulum.parse(f"{MINUTE}00Z")
    monkeypatch.setattr(clock, "now", lambda: now)
    monkeypatch.setattr(stall_check, "WARNING_SECONDS", 30)
    options, began = JobOptions(startup_seconds=600, queue_seconds=21600), now
    check = stall_check.StallCheck(client, driver, None, tracker.ExecutorTracker(), options, (), SILENT)
    refusal = next(line for line in log_of("quota") if "POST at" in line)

    while check.end_state is None and now < began.add(hours=7):
        kubelet.file.append(f"{now:%Y-%m-%dT%H:%M:%S}.000000000Z {refusal}\n".encode())
        now = await check.check()

    assert check.end_state.cause == "executor_refused"
    assert check.end_state.at == began.add(hours=6, seconds=30)
    assert kubelet.rule.hits <= 12
