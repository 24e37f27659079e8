"""What a job writes to its termination log reaches Airflow."""

import json
from decimal import Decimal

import pendulum
import pytest

from airflow_spark_lifecycle import SparkApplicationHook, SparkApplicationSensor, SparkJobError, SparkTaskError
from airflow_spark_lifecycle.compat import AirflowFailException
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.attempts import judge_ended
from airflow_spark_lifecycle.model.driver import read_driver
from airflow_spark_lifecycle.model.outcome import Record
from tests.scenarios.jobs import Job, kubeflow
from tests.support.tasks import VARIABLES, Task, TaskInstance
from tests.support.waiting import eventually

only_kubeflow, only_deferred = pytest.mark.backends("kubeflow"), pytest.mark.modes("deferred")


def writing(text):
    return Job(last_words=f"printf '%s' '{text}' > /dev/termination-log")


@only_deferred
def test_the_result_survives_the_pod(world, task):
    job = task(writing('{"rows": 3}'))
    run = job.start()

    def delete_driver():
        world.delete(world.driver())
        if world.resource.kind != "Pod":
            eventually(lambda: world.reread(world.driver()) is None)

    run.before_resuming = delete_driver
    world.exit(world.running_driver())

    assert run.result()["result"] == job.xcoms["result"] == {"rows": 3}
    world.assert_nothing_left(drivers=1)


@only_kubeflow
@only_deferred
def test_a_retry_finds_it_in_the_record(world, task):
    job = task(writing("[1, 2]"), retries=1, has_store=False)
    first = job.start()
    first.before_resuming = lambda: 1 / 0
    world.exit(world.running_driver())
    first.join()
    world.delete(world.driver())
    eventually(lambda: world.reread(world.driver()) is None)

    assert job.start().result()["result"] == [1, 2]
    world.assert_nothing_left(drivers=1)


def ending_with(text, code=0):
    return Job(f"printf '{text}' > /dev/termination-log; exit {code}")


def sensor_for(world, name, retries=None, **arguments):
    arguments |= {"task_id": "sensor", "application_name": name, "kubernetes_conn_id": world.connections["worker"]}
    return Task(world, lambda: SparkApplicationSensor(**arguments), retries=retries)


def refuse_once(monkeypatch, refused):
    push, failures = TaskInstance.xcom_push, [ConnectionError("The XCom backend is down.")]

    def xcom_push(ti, key, value):
        if key == refused and failures:
            raise failures.pop()
        push(ti, key, value)

    monkeypatch.setattr(TaskInstance, "xcom_push", xcom_push)


@only_kubeflow
@only_deferred
def test_every_digit_and_key_arrives(world, task):
    job = task(ending_with('{"__index_level_0__": [12345678901234567.89, 18446744073709551616, 0.1]}'))
    job.start().result()

    expected = {"__index_level_0__": [Decimal("12345678901234567.89"), 2**64, 0.1]}
    assert job.xcoms["result"] == job.xcoms["return_value"]["result"] == expected


@only_kubeflow
@pytest.mark.parametrize(
    ("text", "said", "retries"),
    [(f'["{"x" * 5000}"]', "cut at 4,096", None), (r'["Z\374rich"]', "UTF-8", 1)],
    ids=["long", "latin-1"],
)
def test_a_result_that_cannot_arrive_fails_the_task_for_good(world, task, text, said, retries):
    job = task(ending_with(text), retries=retries)

    # A retry policy can have Airflow try again all the same.
    for error in (job.start().error(), job.start().error()):
        assert isinstance(error, SparkJobError)
        assert isinstance(error, AirflowFailException)
        assert said in str(error)
    assert (job.xcoms["outcome"]["state"], "result" in job.xcoms) == ("succeeded", False)
    world.assert_nothing_left(drivers=1)


@only_kubeflow
@pytest.mark.modes("blocking")
@pytest.mark.parametrize("way", [{"deferrable": True}, {"mode": "reschedule", "soft_fail": True}], ids=",".join)
def test_it_fails_a_sensor_too(world, task, way):
    name = task(ending_with('{"mean": NaN}'), wait_for_completion=False).start().result()["application_name"]
    world.application(world.jobs.says_completed)
    error = sensor_for(world, name, **way).start().error()

    assert isinstance(error, AirflowFailException)
    assert "result['mean'] is NaN" in str(error)
    world.assert_nothing_left(drivers=1)


@only_kubeflow
@pytest.mark.parametrize(("text", "kept"), [('{"rows": 3}', {"result": {"rows": 3}}), ('{"rows": NaN}', {})])
def test_the_hook_returns_a_whole_result_or_none(world, text, kept):
    world.create(world.resource, kubeflow.manifest(world, ending_with(text)))
    outcome = SparkApplicationHook(world.connections["worker"]).wait_for_application(world.name)

    assert {key: outcome[key] for key in outcome.keys() & {"state", "result"}} == {"state": "succeeded", **kept}


@only_kubeflow
@pytest.mark.modes("blocking")
def test_rows_that_do_not_fit_leave_no_key_to_read(world, task):
    job = task(ending_with('{"spark_lifecycle_no_result": "the rows take too much room"}'))

    assert "result" not in job.start().result().keys() | job.xcoms.keys()
    assert "the rows take too much room" in job.log


@only_kubeflow
@pytest.mark.modes("blocking")
def test_a_failed_jobs_broken_result_does_not_hide_its_failure(world, task):
    job = task(ending_with("[1, ", code=3), retries=1)
    error = job.start().error()

    assert (error.outcome["exit_code"], isinstance(error, AirflowFailException)) == (3, False)
    assert "result" not in job.xcoms
    assert "not JSON" in job.log


@only_kubeflow
@pytest.mark.parametrize(("key", "retries", "has_store"), [("result", None, False), ("outcome", 1, True)])
def test_a_retry_stores_what_airflow_refused(world, task, monkeypatch, key, retries, has_store):
    refuse_once(monkeypatch, key)
    job = task(ending_with("[3]"), retries=retries, has_store=has_store)

    assert type(job.start().error()) is ConnectionError
    assert job.start().result()["result"] == job.xcoms["result"] == [3]
    assert job.xcoms["outcome"]["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@only_kubeflow
@pytest.mark.modes("blocking")
def test_a_spare_try_stores_a_failed_jobs_outcome(world, task, monkeypatch):
    refuse_once(monkeypatch, "outcome")
    job = task(Job("exit 3"), retries=None)

    assert type(job.start().error()) is ConnectionError
    assert job.start().error().outcome["exit_code"] == job.xcoms["outcome"]["exit_code"] == 3
    world.assert_nothing_left(drivers=1)


@only_kubeflow
@pytest.mark.modes("blocking")
def test_even_a_retry_that_adopts_nothing_stores_it(world, task, monkeypatch):
    refuse_once(monkeypatch, "result")
    job = task(ending_with("[3]"), retries=1, reattach_on_restart=False)

    assert not isinstance(job.start().error(), AirflowFailException)
    assert job.start().result()["result"] == job.xcoms["result"] == [3]
    world.assert_nothing_left(drivers=1)


@only_kubeflow
@pytest.mark.modes("blocking")
@pytest.mark.parametrize("is_handed_over", [True, False], ids=["handed-over", "watched"])
def test_a_sensors_retry_stores_it_although_the_application_is_gone(world, task, monkeypatch, is_handed_over):
    refuse_once(monkeypatch, "result")
    if is_handed_over:
        task(ending_with("[3]"), wait_for_completion=False).start().result()
    else:
        world.create(world.resource, kubeflow.manifest(world, ending_with("[3]")))
    application = world.application()
    sensor = sensor_for(world, application["metadata"]["name"])

    assert type(sensor.start().error()) is ConnectionError
    if not is_handed_over:
        world.delete(application)
    eventually(lambda: world.reread(application) is None)
    assert sensor.start().result()["result"] == sensor.xcoms["result"] == [3]


@only_kubeflow
def test_a_value_of_secret_env_that_is_no_credential_stays_in_the_result(world, task):
    job = task(ending_with('{"path": "s3a://lake/analytics/2026-01-15"}'), secret_env={"DB_USER": "analytics"})

    assert job.start().result()["result"] == job.xcoms["result"] == {"path": "s3a://lake/analytics/2026-01-15"}


PASSWORD = "a-warehouse-passphrase"
LEAKS = """printf '{"to": [{"url": "db?p=%s"}]}' "$WAREHOUSE_PASSWORD" > /dev/termination-log"""


@pytest.fixture
def _warehouse(monkeypatch):
    warehouse = {"conn_type": "postgres", "host": "db.invalid", "login": "etl", "password": PASSWORD, "schema": "shop"}
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps(warehouse))


def stored_by(task):
    return str([task.xcoms, task.store, task.tries[-1].event, VARIABLES, str(task.log), task.tries[-1].error()])


@pytest.mark.backends("kubeflow", "native")
@pytest.mark.usefixtures("_warehouse")
def test_a_result_with_a_password_fails_the_task_and_is_stored_nowhere(world, task):
    job = task(Job(LEAKS), connections=["warehouse"], retries=None, delete_on_termination=False)

    for error in (job.start().error(), job.start().error()):
        assert "result['to'][0]['url'] holds" in str(error)
        assert isinstance(error, AirflowFailException)
        assert PASSWORD not in stored_by(job) + str(world.application()["metadata"])
    assert job.xcoms["outcome"]["state"] == "succeeded"


@only_kubeflow
@pytest.mark.usefixtures("_warehouse")
def test_a_password_that_the_sweeper_has_recorded_goes_no_further(world, task, deferrable):
    name = task(Job(LEAKS), connections=["warehouse"], wait_for_completion=False).start().result()["application_name"]
    driver = world.ended_driver()
    world.application(world.jobs.says_completed)
    attempt = judge_ended(read_driver(driver), seen_stopping=False, events=None, noticed_at=pendulum.now())
    assert PASSWORD in attempt.termination_message
    world.annotate(world.application(), {metadata_keys.RECORD_ANNOTATION: Record((attempt,)).encode()})
    sensor = sensor_for(world, name, deferrable=deferrable)

    assert "result['to'][0]['url'] holds" in str(sensor.start().error())
    assert PASSWORD not in stored_by(sensor)


@only_kubeflow
@pytest.mark.modes("blocking")
def test_a_failed_job_can_leave_one(world, task):
    job = task(ending_with('{"bad_rows": 2}', code=1))

    assert (job.start().outcome["state"], job.xcoms["result"]) == ("failed", {"bad_rows": 2})


HALF_A_PAIR = r'{"ts":"2026-01-15T10:00:00Z","level":"ERROR","msg":"Max number of executor failures \ud83d"}'
UNSTORABLE = {
    "nul-in-the-log": (1, r"printf 'Traceback (most recent call last):\nValueError: abc\000\n'"),
    "nul-in-the-result": (0, r"printf 'abc\000' > /dev/termination-log"),
    "half-a-surrogate-pair": (11, f"printf '%s\\n' '{HALF_A_PAIR}'; exit 11"),
}


@only_kubeflow
@pytest.mark.parametrize("case", UNSTORABLE)
def test_no_text_of_a_job_keeps_airflow_from_storing_its_outcome(world, task, case):
    code, last_words = UNSTORABLE[case]
    job = task(Job(last_words=last_words), retries=1)
    run = job.start()
    world.exit(world.running_driver(), min(code, 1))

    assert (run.outcome["exit_code"], job.xcoms["report"]["attempts"]) == (code, 1)
    assert isinstance(run.error(), SparkTaskError)
    assert "Could not save" not in job.log
    world.assert_nothing_left(drivers=1)
