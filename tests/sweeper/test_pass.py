"""One pass with no access to Airflow."""

import json
from datetime import timedelta

import pytest

from airflow_spark_lifecycle.kube.resources import PODS, annotations_of, finalizers_of, is_deleting, labels_of
from airflow_spark_lifecycle.lifecycle import submit
from airflow_spark_lifecycle.model import metadata_keys
from tests.scenarios.jobs import LASTING_SIDECAR, Job
from tests.support.gateway import without_api
from tests.support.proxy import FaultProxy, after, answer, before, forward
from tests.support.waiting import eventually
from tests.sweeper.site import BACKENDS, DAY, actions, record_of, recorded

every_backend = pytest.mark.parametrize("backend", BACKENDS)
native = pytest.mark.parametrize("backend", ["native"])
HOUR = timedelta(hours=1)


@every_backend
def test_a_deleted_driver_is_recorded_and_released_and_the_record_stays_for_the_retention_period(site, later):
    driver = site.finished()
    site.application(site.jobs.says_completed)
    site.delete(driver)

    assert actions(site.sweep(dry_run=True)) == ["release"]
    assert metadata_keys.DRIVER_FINALIZER in finalizers_of(site.reread(driver))
    assert actions(site.sweep()) == ["release"]

    assert metadata_keys.DRIVER_FINALIZER not in finalizers_of(site.reread(driver))
    application = site.reread(site.application())
    assert recorded(application) == [("succeeded", "completed")]
    later(DAY - 300)
    assert actions(site.sweep()) == []
    later(DAY + 60)
    assert actions(site.sweep()) == ["remove"]
    site.assert_nothing_left(drivers=1)


def test_nothing_is_released_until_its_outcome_is_stored_and_one_refusal_stops_nothing_else(site):
    refused, other = site.finished(task_id="refused"), site.finished(task_id="other")
    for driver in (refused, other):
        eventually(lambda driver=driver: site.application_of(driver), site.jobs.says_completed)
        site.delete(driver)

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        name = site.application_of(refused)["metadata"]["name"]
        proxy.rule(answer(400, "the webhook says no"), verb="patch", name=name, times=None)
        report = site.sweep(kubeconfig=proxy.kubeconfig)

    assert [(entry.target.name, "the webhook says no" in entry.error) for entry in report.failures] == [(name, True)]
    assert metadata_keys.DRIVER_FINALIZER in finalizers_of(site.reread(refused))
    assert site.reread(other) is None


def test_live_handed_over_and_other_deployments_jobs_are_left_alone(site, later):
    drivers = [
        site.running(task_id="live"),
        site.running(task_id="in_time", execution_timeout=timedelta(days=3)),
        site.running(task_id="handed_over", wait_for_completion=False, execution_timeout=HOUR),
        site.running(task_id="theirs", deployment_id="other", execution_timeout=HOUR),
    ]
    later(2 * DAY)

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        report = site.sweep(kubeconfig=proxy.kubeconfig, retention_seconds=0)

    assert (report.examined, report.of_other_deployments, report.entries) == (3, 1, [])
    assert {each.verb for each in proxy.requests} == {"list"}
    assert all(map(site.is_untouched, drivers))
    assert actions(site.sweep(deployment_id="other", dry_run=True)) == ["stop"]


@every_backend
def test_a_job_past_its_deadline_is_stopped(site, backend, later):
    driver = site.running(execution_timeout=HOUR)
    executor = site.add_executor(driver)
    later(2 * 3600)

    assert actions(site.sweep())[0] == "stop"

    site.until_gone(executor)
    site.driver(holds=is_deleting)
    if backend != "stackable":  # Its application is not held.
        assert (
            record_of(eventually(lambda: site.application_of(driver), is_deleting))["stop"]["cause"]
            == "execution_timeout"
        )
    later(2 * DAY)
    site.sweep()
    site.assert_nothing_left(drivers=1)


def test_a_success_is_not_stopped_by_its_deadline_though_a_sidecar_lives(site, later):
    driver = site.running(Job(sidecar=LASTING_SIDECAR), execution_timeout=HOUR)
    site.exit(driver)
    site.ended_driver()

    later(2 * 3600)
    assert actions(site.sweep()) == []
    later(DAY + 60)
    assert actions(site.sweep()) == ["remove"]
    site.assert_nothing_left(drivers=1)


def test_a_retry_that_adopts_just_before_the_stop_keeps_its_job(site, later):
    driver = site.running(execution_timeout=HOUR)
    site.application(lambda application: site.jobs.state(application) == "RUNNING")
    later(2 * 3600)

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        adoption = proxy.rule(before(lambda _: site.submit(try_number=2, execution_timeout=HOUR)), verb="patch")
        report = site.sweep(kubeconfig=proxy.kubeconfig)

    assert adoption.hits == 1
    assert not report.failures
    assert site.is_untouched(driver)
    assert not is_deleting(site.reread(site.application()))


def test_a_deadline_waits_while_an_adopting_try_could_not_have_written_its_own(site, later):
    site.submit(Job(faults={"paused": "true"}), execution_timeout=timedelta(minutes=1), startup_timeout_seconds=600)

    later(300)
    assert actions(site.sweep(dry_run=True)) == []
    later(700)
    assert actions(site.sweep(dry_run=True)) == ["stop"]


def test_the_pods_of_a_deleted_application_are_stopped_and_a_trapped_sigterm_is_no_success(site):
    driver = site.running(Job(on_sigterm=0))
    executor = site.add_executor(driver)
    site.delete(site.application())

    # The operator deletes the driver too, so its release may come first.
    assert "stop" in actions(site.sweep())

    site.until_gone(driver)
    site.until_gone(executor)
    assert recorded(site.reread(site.application())) == [("failed", "interrupted")]


def test_a_release_that_has_to_wait_for_a_submitting_operator_is_no_failure(site):
    driver = site.stopped_before_the_operator_wrote_a_status()

    assert actions(site.sweep()) == ["release"]

    site.until_gone(driver)
    assert recorded(site.reread(site.application())) == [("failed", "interrupted")]


def test_a_pod_is_no_orphan_while_its_application_may_not_be_listed(site):
    site.submit(Job(faults={"paused": "true"}))
    pod = site.pod_with_only_our_labels(labels_of(site.application()))

    report = site.sweep(kubeconfig=site.account_without("sparkoperator.k8s.io"))

    assert [(entry.action, "sparkoperator.k8s.io" in str(entry.error)) for entry in report.entries] == [(None, True)]
    assert not is_deleting(site.reread(pod))


def test_an_orphan_goes_though_a_kind_that_is_not_installed_may_not_be_listed(site):
    pod = site.pod_with_only_our_labels({**labels_of(site.running()), metadata_keys.SUBMISSION_LABEL: "of-nothing"})

    with FaultProxy(site.account_without("spark.stackable.tech")) as proxy:
        without_api(proxy, "spark.stackable.tech/", when=lambda seen: not seen.resource)
        assert actions(site.sweep(kubeconfig=proxy.kubeconfig)) == ["remove"]

    site.until_gone(pod)


def test_an_orphan_of_one_operator_goes_though_anothers_kind_may_not_be_listed(site):
    driver = site.running(Job(faults={"no-owner": "true"}))
    site.add_executor(driver)
    site.delete(site.merge(site.application(), {"metadata": {"finalizers": None}}))

    assert actions(site.sweep(kubeconfig=site.account_without("spark.stackable.tech"))) == ["remove"]

    site.assert_nothing_left(drivers=1)


@pytest.mark.parametrize("backend", ["kubeflow", "stackable"])
def test_pods_that_no_owner_takes_along_go_once_their_application_is_gone(site):
    driver = site.running(Job(faults={"no-owner": "true"}))
    site.add_executor(driver)
    application = site.merge(site.application(), {"metadata": {"finalizers": None}})
    site.delete(application)

    assert actions(site.sweep()) == ["remove"]

    site.assert_nothing_left(drivers=1)


def test_a_job_born_during_the_pass_or_stripped_of_our_labels_is_no_orphan(site):
    stripped = site.running(task_id="stripped")
    application = site.application(lambda application: site.jobs.state(application) == "RUNNING")
    site.merge(application, {"metadata": {"labels": {metadata_keys.DEPLOYMENT_LABEL: None}}})

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        birth = proxy.rule(after(lambda _: site.running(task_id="newborn")), verb="list")
        report = site.sweep(kubeconfig=proxy.kubeconfig)

    assert (birth.hits, report.entries) == (1, [])
    assert site.is_untouched(stripped)
    assert site.is_untouched(site.driver(2))


def test_a_kind_that_is_not_served_is_normal_and_makes_no_orphans(site):
    driver = site.running()

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        without_api(proxy, "spark")
        report = site.sweep(kubeconfig=proxy.kubeconfig)

    assert (report.entries, report.warnings) == ([], [])
    assert site.is_untouched(driver)


def test_a_sensors_hold_is_released_and_the_application_is_never_removed(site, later):
    driver = site.someone_elses_held_driver()
    later(2 * DAY)
    assert actions(site.sweep()) == []

    site.exit(driver)
    site.application(site.jobs.says_completed)
    assert actions(site.sweep()) == ["release"]

    assert finalizers_of(site.reread(driver)) == []
    assert recorded(site.reread(site.application())) == [("succeeded", "completed")]
    assert actions(site.sweep(retention_seconds=0)) == []


def test_a_sensors_hold_is_released_when_the_application_is_gone_and_other_finalizers_stay(site):
    driver = site.someone_elses_held_driver()
    site.merge(driver, {"metadata": {"finalizers": ["example.com/theirs", metadata_keys.DRIVER_FINALIZER]}})
    site.delete(site.application())

    assert actions(site.sweep()) == ["release"]

    assert finalizers_of(site.reread(driver)) == ["example.com/theirs"]


@native
def test_an_evicted_native_driver_holds_up_a_drain_for_a_minute_and_no_longer(site, later):
    driver = site.running()
    site.evict(driver)

    assert actions(site.sweep()) == ["release"]
    assert recorded(site.reread(driver)) == [("failed", "evicted")]
    later(90)
    assert actions(site.sweep()) == ["remove"]
    site.assert_nothing_left(drivers=1)


@native
def test_a_native_driver_that_was_never_launched_is_stopped_after_its_start_up_limit(site, later, monkeypatch):
    async def die_before_launching(*_):
        pass

    monkeypatch.setattr(submit, "launch", die_before_launching)
    site.submit(startup_timeout_seconds=600)

    later(500)
    assert actions(site.sweep()) == []
    later(700)
    assert actions(site.sweep())[0] == "stop"
    assert record_of(site.application(is_deleting))["stop"]["cause"] == "startup_timeout"
    later(900)
    site.sweep()
    site.assert_nothing_left(drivers=1)


@native
def test_a_native_executor_is_neither_an_application_nor_an_orphan_while_its_driver_lives(site):
    executor = site.add_executor(site.running())
    labels = {**labels_of(executor), metadata_keys.SUBMISSION_LABEL: "of-a-driver-that-is-gone"}
    orphan = site.create(
        PODS, {"metadata": {"name": f"{site.name}-orphan", "labels": labels}, "spec": executor["spec"]}
    )

    assert actions(site.sweep(retention_seconds=0)) == ["remove"]

    site.until_gone(orphan)
    assert not is_deleting(site.reread(executor))


def test_annotations_that_make_no_sense_stop_nothing(site):
    driver = site.running()
    application = site.application(lambda application: site.jobs.state(application) == "RUNNING")
    keys = (
        metadata_keys.ORIGIN_ANNOTATION,
        metadata_keys.OWNER_ANNOTATION,
        metadata_keys.RECORD_ANNOTATION,
        metadata_keys.FINALIZED_ANNOTATION,
    )
    site.annotate(application, dict.fromkeys(keys, "[oops"))

    assert actions(site.sweep(retention_seconds=0)) == []
    assert site.is_untouched(driver)


def test_an_object_that_cannot_be_read_is_skipped(site):
    driver = site.finished()
    site.application(site.jobs.says_completed)
    site.delete(driver)
    bad = {"metadata": {**site.application()["metadata"], "name": "bad", "uid": "bad"}, "status": "nonsense"}
    listing = answer(200, text=json.dumps({"kind": "SparkApplicationList", "metadata": {}, "items": [bad]}))

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        proxy.rule(only_under("/apis/sparkoperator.k8s.io/", listing), resource="sparkapplications", times=3)
        report = site.sweep(kubeconfig=proxy.kubeconfig)

    assert [f"{site.namespace}/bad" in warning for warning in report.warnings] == [True]
    assert actions(report) == ["release"]


@pytest.mark.parametrize("backend", ["apache"])
def test_an_older_version_of_a_kind_is_used_where_it_alone_is_served(site, later):
    site.running(execution_timeout=HOUR)
    later(2 * 3600)

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        without_api(proxy, "spark.apache.org/v1/")
        report = site.sweep(kubeconfig=proxy.kubeconfig, dry_run=True)

    assert [(entry.action, entry.target.api_version) for entry in report.entries] == [
        ("stop", "spark.apache.org/v1beta1")
    ]


def test_a_deleted_driver_whose_node_is_silent_is_held_for_a_while_and_then_recorded_as_lost(site, later):
    site.submit(Job(pod={"nodeName": "silent"}))
    driver = site.driver()
    site.delete(driver)

    assert actions(site.sweep(dry_run=True)) == []
    later(120)
    assert actions(site.sweep()) == ["release"]

    assert recorded(site.reread(site.application())) == [("lost", "node_lost")]
    assert finalizers_of(site.reread(driver)) == []
    site.delete(driver, grace_seconds=0)


def only_under(prefix, fault):
    return lambda exchange: (fault if exchange.request.path.startswith(prefix) else forward)(exchange)


def test_a_job_that_fails_just_before_it_is_stopped_is_kept_if_its_task_asked_for_that(site):
    driver = site.running(keep_on_failure=True)
    site.application(lambda application: site.jobs.state(application) == "RUNNING")

    def fail(_):
        site.exit(driver, 3)
        site.application(lambda application: site.jobs.state(application) == "FAILED")

    async def task_has_failed(swept):
        return "failed"

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        late = proxy.rule(before(fail), verb="delete")
        site.sweep(task_has_failed, kubeconfig=proxy.kubeconfig)

    assert late.hits == 1
    assert metadata_keys.FINALIZED_ANNOTATION in annotations_of(site.reread(site.application()) or {})
    assert not is_deleting(site.reread(driver))
