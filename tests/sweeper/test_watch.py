"""The sweeper that stays."""

from datetime import timedelta

from airflow_spark_lifecycle.kube.resources import is_deleting
from tests.scenarios.jobs import Job
from tests.support.gateway import ANSWERS, shorten_pauses
from tests.support.proxy import FaultProxy, answer, expire
from tests.support.tasks import Log
from tests.support.waiting import eventually
from tests.sweeper.site import record_of, recorded, watching


def test_a_rerun_that_waits_for_a_held_driver_goes_ahead(site):
    with watching(site):
        site.exit(site.running(Job(restarts=1), wait_for_completion=False), 1)

        site.running_driver(2)

    assert recorded(site.reread(site.application())) == [("failed", "driver_failed")]


def test_it_asks_nothing_about_a_healthy_job_and_catches_up_after_an_outage(site):
    with FaultProxy(site.sweeper_kubeconfig) as proxy, watching(site, proxy.kubeconfig):
        eventually(lambda: len(proxy.seen(verb="watch")), lambda watches: watches >= 6)
        asked = len(proxy.requests)
        # The deadline shows that the sweeper has had its time to think about the first job.
        healthy = site.finished(task_id="healthy")
        site.submit(task_id="late", execution_timeout=timedelta(seconds=1))
        assert record_of(site.application(is_deleting))["stop"]["cause"] == "execution_timeout"
        late = site.application()["metadata"]
        # Once the late job is being deleted, the sweeper also asks whether its namespace is.
        requests = [each for each in proxy.requests[asked:] if not each.is_review and each.resource != "namespaces"]
        about = [f"{each.name} {each.query} {each.body}" for each in requests]
        findings = (
            late["name"],
            late["labels"]["airflow-spark-lifecycle/submission"],
            site.driver(2)["metadata"]["uid"],
        )
        assert [each for each in about if not any(clue in each for clue in findings)] == []

        with proxy.down():
            site.delete(healthy)

        site.until_gone(healthy)


def test_it_tells_a_trapped_sigterm_from_a_success_when_the_event_is_lost(site):
    driver = site.running(Job(on_sigterm=0))
    with FaultProxy(site.sweeper_kubeconfig) as proxy, watching(site, proxy.kubeconfig):
        proxy.rule(
            answer(200, text='{"kind": "EventList", "metadata": {}, "items": []}'), resource="events", times=None
        )
        site.delete(driver)

        site.until_gone(driver)

    assert recorded(site.reread(site.application())) == [("failed", "interrupted")]


def test_it_records_a_trapped_sigterm_that_came_before_it_started(site):
    driver = site.running(Job(on_sigterm=0), wait_for_completion=False)
    site.delete(driver)
    site.ended_driver()

    with watching(site):
        site.until_gone(driver)

    assert recorded(site.reread(site.application())) == [("failed", "interrupted")]


def test_a_release_that_has_to_wait_for_a_submitting_operator_is_no_failure(site):
    driver = site.stopped_before_the_operator_wrote_a_status()

    with watching(site) as entries:
        site.until_gone(driver)

    assert [entry.error for entry in entries if entry.error] == []


def test_a_refused_watch_does_not_make_it_forget_an_application(site):
    site.submit(Job(faults={"paused": "true"}), execution_timeout=timedelta(hours=1))
    application, log = site.application(), Log()
    site.delete(application)
    with FaultProxy(site.sweeper_kubeconfig) as proxy, watching(site, proxy.kubeconfig, log) as entries:
        eventually(lambda: len(proxy.seen(verb="watch")), lambda watches: watches >= 6)
        refuse_lists(proxy, "sparkapplications")
        eventually(lambda: "Can't watch" in log)
        site.delete_namespace()

        site.until_gone(application)
        eventually(
            lambda: [entry.reason for entry in entries], lambda reasons: "its namespace is being deleted" in reasons
        )


def test_it_says_when_a_gateway_answers_and_goes_on_afterwards(site, monkeypatch):
    shorten_pauses(monkeypatch)
    driver, log = site.running(), Log()
    with FaultProxy(site.sweeper_kubeconfig) as proxy, watching(site, proxy.kubeconfig, log):
        outage = proxy.rule(ANSWERS["404-text"], times=None)
        proxy.disconnect()
        site.delete(site.application())
        eventually(lambda: str(log), lambda text: "something in front of the API server answered" in text)
        outage.lift()

        site.until_gone(driver)


def refuse_lists(proxy, resource):
    """Only those of the watches, which select by our labels."""
    proxy.rule(answer(403), resource=resource, when=lambda seen: "labelSelector" in seen.query, times=None)
    proxy.interrupt(expire, verb="watch", resource=resource)


def test_with_airflow_down_an_application_and_then_its_namespace_are_deleted(site):
    driver = site.running()
    with watching(site) as entries:
        site.delete(site.application())
        site.until_gone(driver)
        assert site.reread(site.application()) is not None

        site.delete_namespace()

        site.until_gone(site.application())
        eventually(
            lambda: [entry.reason for entry in entries], lambda reasons: "its namespace is being deleted" in reasons
        )
