"""With default settings: no `retries`, no `deployment_id`, and on an Airflow with or without a task state store."""

import contextlib
import json
import os
import uuid
from datetime import timedelta

import pytest

from airflow_spark_lifecycle import SparkJobError, clock, compat
from airflow_spark_lifecycle.compat import AirflowFailException, AirflowTaskTimeout
from airflow_spark_lifecycle.kube.resources import is_deleting
from airflow_spark_lifecycle.lifecycle import submit
from airflow_spark_lifecycle.model.identity import TaskTry, try_id_of
from airflow_spark_lifecycle.model.metadata_keys import SUBMISSION_LABEL
from airflow_spark_lifecycle.tasks import store
from airflow_spark_lifecycle.tasks.store import VariableStore, identity_of
from tests.scenarios.jobs import AT_ONCE, Job, kubeflow
from tests.support import tasks
from tests.support.sandbox import new_namespace
from tests.support.scenes import handed_over
from tests.support.tasks import left_to_a_retry
from tests.support.tiers import sandbox_at
from tests.support.waiting import eventually

pytestmark = [pytest.mark.backends("kubeflow"), pytest.mark.modes("blocking")]
every_airflow = pytest.mark.parametrize("has_store", [True, False], ids=["3.3", "older"])


@contextlib.contextmanager
def another_airflow(monkeypatch, variables=()):
    own = dict(variables)
    with monkeypatch.context() as patch:
        patch.setattr(compat, "get_variable", own.get, raising=False)
        patch.setattr(compat, "set_variable", lambda key, value, _: own.update({key: value}), raising=False)
        yield


def assert_adopts(world, job, number=1):
    run = job.start()
    run.until_logged("Adopted")
    world.exit(world.running_driver(number))
    assert run.result()["state"] == "succeeded"


@pytest.mark.backends("kubeflow", "native")
@pytest.mark.parametrize("database", ["its own", "a copy"])
def test_another_airflow_with_the_same_dag_leaves_the_job_alone(world, task, monkeypatch, database):
    copy, production = dict(tasks.VARIABLES), task(retries=1)
    left_to_a_retry(production)
    driver = world.running_driver()

    with another_airflow(monkeypatch, copy if database == "a copy" else ()):
        staging = task(retries=1)
        if database == "a copy":
            staging.dag_run.start_date = production.dag_run.start_date
        for number, code in ((2, 1), (3, 0)):
            run = staging.start()
            world.exit(world.running_driver(number), code)
            assert run.outcome["exit_code"] == code

    assert not is_deleting(world.reread(driver) or {"metadata": {"deletionTimestamp": "gone"}})
    assert_adopts(world, production)
    eventually(world.leftovers, lambda left: not left)


def test_another_airflows_sensor_and_fixed_name_take_nothing(world, task, sensor, monkeypatch):
    name = handed_over(task, Job(AT_ONCE))
    task(Job(AT_ONCE), task_id="kept", random_name_suffix=False, delete_on_termination=False).start().result()
    before = world.leftovers()

    with another_airflow(monkeypatch):
        assert sensor(name).start().result()["state"] == "succeeded"
        assert "is taken" in str(task(Job(AT_ONCE), task_id="kept", random_name_suffix=False).start().error())

    assert len(world.leftovers()) == len(before)
    assert not any(map(is_deleting, world.applications.latest()))


def test_each_pass_of_a_loop_has_its_own_job(world, task):
    region, passes = uuid.uuid4(), [task(wait_for_completion=False, retries=1) for _ in range(2)]
    for index, each in enumerate(passes, start=1):
        each.region, each.dag_run = (region, index), passes[0].dag_run
    names = [each.start().result()["application_name"] for each in passes]
    drivers = [world.running_driver(number) for number in (1, 2)]

    assert [each.start().result()["application_name"] for each in passes] == names
    passes[0].clear()
    passes[0].start().result()

    assert [world.reread(driver) is not None for driver in drivers] == [False, True]


@every_airflow
def test_a_worker_that_dies_after_the_clean_up_does_not_run_the_job_again(world, task, has_store):
    job = task(Job(AT_ONCE), retries=1, has_store=has_store)
    job.start().result()

    assert job.start().result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@every_airflow
@pytest.mark.parametrize("arguments", [{}, {"delete_on_termination": False}], ids=["removed", "kept"])
@pytest.mark.parametrize("state", ["up_for_retry", "success"])
def test_the_variable_stays_only_while_it_is_needed(world, task, has_store, arguments, state):
    def variables():
        return [each for each in map(json.loads, tasks.VARIABLES.values()) if each["task"]["run_id"] == world.name]

    job = task(Job(AT_ONCE), has_store=has_store, **arguments)
    job.start().result()
    job.state = state
    store.task_has_reported()

    has_the_outcome = state == "up_for_retry" and not has_store
    assert [bool(each["saved"]) for each in variables()] == [has_the_outcome] * (has_the_outcome or bool(arguments))


def test_a_retry_adopts_although_retries_was_lowered_and_airflow_counts_no_clears(world, task, monkeypatch):
    monkeypatch.setattr(compat, "COUNTS_EVERY_CLEAR", False)
    job = task(retries=3, has_store=False)
    left_to_a_retry(job)
    job.retries = 2

    assert_adopts(world, job)
    world.assert_nothing_left(drivers=1)


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_try_that_a_retry_policy_runs_again_keeps_its_job(world, task, has_ended):
    job = task(Job(AT_ONCE) if has_ended else None, retries=1)
    job.start().result() if has_ended else left_to_a_retry(job)
    job.reschedule()

    job.start().result() if has_ended else assert_adopts(world, job)
    world.assert_nothing_left(drivers=1)


@every_airflow
@pytest.mark.parametrize("code", [0, 3])
@pytest.mark.parametrize("ends", ["before", "after"])
def test_a_spare_try_reports_the_jobs_result_and_never_runs_it_again(world, task, has_store, code, ends):
    job = task(retries=None, has_store=has_store)
    left_to_a_retry(job)
    driver = world.running_driver()
    if ends == "before":
        world.exit(driver, code)
        world.ended_driver()
    spare = job.start()
    if ends == "after":
        spare.until_logged("Adopted")
        world.exit(driver, code)
    spare.join()
    after_a_lost_report = job.start()

    for run in (spare, after_a_lost_report):
        assert run.outcome["exit_code"] == code
        assert not code or all(isinstance(run.error(), kind) for kind in (SparkJobError, AirflowFailException))
    world.assert_nothing_left(drivers=1)


def test_a_failure_is_retried_if_the_user_asked_for_retries(world, task):
    assert not isinstance(task(Job("exit 1"), retries=1).start().error(), AirflowFailException)


def test_a_spare_try_does_not_submit_a_job_that_has_vanished(world, task):
    job = task(retries=None)
    left_to_a_retry(job)
    for each in (world.application(), world.driver()):
        world.remove(each)
    eventually(world.leftovers, lambda left: not left)

    assert job.start().outcome["state"] == "lost"
    world.assert_nothing_left(drivers=1)


def test_a_spare_try_has_only_the_time_that_is_left(world, task, monkeypatch):
    job, now = task(retries=None, execution_timeout=timedelta(hours=1)), clock.now
    left_to_a_retry(job)
    monkeypatch.setattr(clock, "now", lambda: now().add(hours=1))

    error = job.start().error()

    assert all(isinstance(error, kind) for kind in (AirflowTaskTimeout, AirflowFailException))
    world.assert_nothing_left(drivers=1)


def test_a_clear_that_airflow_does_not_show_runs_the_job_again_in_a_spare_try(world, task, monkeypatch):
    monkeypatch.setattr(compat, "COUNTS_EVERY_CLEAR", False)
    job = task(retries=None, has_store=False)
    run = job.start()
    run.until_logged("is running")
    run.kill("restarting")
    run = job.start()
    world.exit(world.running_driver(2))

    assert run.result()["state"] == "succeeded"


@every_airflow
@pytest.mark.parametrize("has_saved_submission", [True, False])
def test_a_hand_over_is_not_submitted_again_after_a_sensor_has_removed_it(
    world, task, sensor, has_store, has_saved_submission
):
    job = task(Job(AT_ONCE), wait_for_completion=False, retries=1, has_store=has_store)
    name = job.start().result()["application_name"]
    if has_store and not has_saved_submission:
        job.store.clear()
    job.state = "up_for_retry"
    elsewhere = sensor(name)
    elsewhere.dag_id = "another"
    elsewhere.start().result()

    assert job.start().result()["application_name"] == name
    world.assert_nothing_left(drivers=1)


@pytest.mark.backends("native")
@pytest.mark.parametrize("by_labels", [False, True])
def test_a_sensor_that_is_cleared_with_its_state_store_is_green_again(world, task, sensor, by_labels):
    name = handed_over(task, Job(AT_ONCE))
    waiting = sensor(None, driver_labels={"run_id": world.name}) if by_labels else sensor(name)
    waiting.start().result()
    world.assert_nothing_left(drivers=1)
    waiting.clear()
    waiting.store.clear()

    assert waiting.start().result()["state"] == "succeeded"


def test_a_fixed_name_is_free_once_its_handed_over_application_is_deleted(world, task):
    task(task_id="monday", random_name_suffix=False, wait_for_completion=False).start().result()
    world.running_driver()
    world.delete(world.application())

    assert task(Job(AT_ONCE), task_id="tuesday", random_name_suffix=False).start().result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=2)


@pytest.mark.tiers("sandbox")
@every_airflow
def test_a_retry_that_names_another_namespace_waits_for_the_job_in_the_first(world, task, has_store):
    job = task(retries=1, has_store=has_store)
    left_to_a_retry(job)
    admin = world.connection("admin", world.tier.kubeconfig)
    elsewhere = new_namespace(sandbox_at(world.tier.kubeconfig.parent))
    job.build = lambda: world.jobs.operator(
        world, Job("exit 1"), task_id="job", namespace=elsewhere, kubernetes_conn_id=admin
    )
    retry = job.start()
    world.exit(world.running_driver())

    assert (retry.outcome["state"], retry.outcome["namespace"]) == ("succeeded", world.namespace)
    world.assert_nothing_left(drivers=1)


def test_a_retry_after_the_retention_period_does_not_run_a_job_that_may_have_succeeded(world, task, monkeypatch):
    job, now = task(retries=2), clock.now
    left_to_a_retry(job)
    world.exit(world.running_driver())
    for each in (world.application(world.jobs.says_completed), world.driver()):
        world.remove(each)
    eventually(world.leftovers, lambda left: not left)
    monkeypatch.setattr(clock, "now", lambda: now().add(hours=25))
    job.build = task(Job(AT_ONCE)).build
    retry = job.start()

    assert (retry.outcome["state"], retry.outcome["cause"]) == ("lost", "end_unknown")
    assert isinstance(retry.error(), AirflowFailException)
    world.assert_nothing_left(drivers=1)


def test_a_connection_that_cannot_be_used_leaves_no_variable(world, task):
    assert task(kubernetes_conn_id="misspelt").start().error()

    assert not any(world.name in each for each in list(tasks.VARIABLES.values()))


def test_a_test_run_on_airflow_2_has_nothing_to_do_with_the_real_task(world, task, monkeypatch):
    real = task(retries=1, has_store=False)
    left_to_a_retry(real)
    before = dict(tasks.VARIABLES)
    with monkeypatch.context() as patch:
        patch.setattr(tasks.TaskInstance, "test_mode", True, raising=False)
        tried = task(Job(AT_ONCE), has_store=False)
        tried.dag_run = real.dag_run
        tried.start().result()

    assert before == tasks.VARIABLES
    assert_adopts(world, real)


def test_a_clear_during_the_clean_up_runs_the_job_again_although_airflow_does_not_show_it(world, task, monkeypatch):
    monkeypatch.setattr(compat, "COUNTS_EVERY_CLEAR", False)
    job = task(retries=None, has_store=False)
    run = job.start()
    run.until_logged("is running")
    job.state = "restarting"
    world.exit(world.running_driver())
    run.join()
    run = job.start()
    world.exit(world.running_driver(2), 3)

    assert run.outcome["exit_code"] == 3


def test_a_cleared_task_does_not_submit_beside_a_job_of_the_first_release(world, task, monkeypatch):
    job = task(wait_for_completion=False)
    with monkeypatch.context() as patch:
        patch.setattr(TaskTry, "new_submission", lambda _: uuid.uuid4().hex)
        job.start().result()
    driver = world.running_driver()
    job.clear()
    job.dag_run.start_date = clock.now()

    assert driver["metadata"]["name"] in str(job.start().error())
    assert len(world.applications.latest()) == 1


def test_a_retry_does_not_submit_beside_the_job_of_spark_kubernetes_operator(world, task):
    theirs = kubeflow.manifest(world, Job())
    labels = {"dag_id": "scenario", "task_id": "job", "run_id": world.name, "spark_kubernetes_operator": "True"}
    theirs["spec"]["driver"]["labels"] = {**labels, "try_number": "1"}
    world.create(world.resource, theirs)
    driver, job = world.running_driver(), task(Job(AT_ONCE), retries=1)
    job.try_number = 1

    assert driver["metadata"]["name"] in str(job.start().error())
    assert len(world.applications.latest()) == 1


@pytest.mark.modes("deferred")
def test_the_warning_names_multi_team_if_the_triggerer_lacks_the_connection(world, task, monkeypatch):
    job = task(Job(AT_ONCE))
    job.triggerer_connection = "of_a_team"
    run = job.start(paused=True)
    run.before_resuming = lambda: monkeypatch.setitem(os.environ, "AIRFLOW__CORE__MULTI_TEAM", "True")
    run.resume()

    assert run.result()["state"] == "succeeded"
    assert "[core] multi_team" in job.log


def test_a_try_whose_record_a_cleared_try_overwrites_records_itself_again_before_it_submits(world, task, monkeypatch):
    job = task(retries=1, has_store=False)
    left_to_a_retry(job)
    earlier, at_creation = dict(tasks.VARIABLES), []
    job.clear()

    def overwrite_once_cleaned_up(*args, **kwargs):
        tasks.VARIABLES.update(earlier)
        return clean_up(*args, **kwargs)

    def note_variable(*args, **kwargs):
        at_creation.append(VariableStore(identity_of(job.tries[-1].ti)).read().try_ids)
        return create(*args, **kwargs)

    clean_up, create = submit.clean_up_application, submit.create_application
    monkeypatch.setattr(submit, "clean_up_application", overwrite_once_cleaned_up)
    monkeypatch.setattr(submit, "create_application", note_variable)
    run = job.start()
    driver = world.running_driver(2)
    world.exit(driver)

    assert run.result()["state"] == "succeeded"
    assert try_id_of(driver["metadata"]["labels"][SUBMISSION_LABEL]) in at_creation[0]
