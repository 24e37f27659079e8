"""What a job writes to its termination log reaches Airflow."""

import pytest

from airflow_spark_lifecycle import SparkTaskError
from airflow_spark_lifecycle.compat import mask_secret
from tests.scenarios.jobs import Job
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


@only_kubeflow
@pytest.mark.modes("blocking")
@pytest.mark.parametrize(
    ("text", "said"), [("3 rows", "it is not JSON"), (f'["{"x" * 5000}"]', "cut at 4,096")], ids=["text", "long"]
)
def test_a_bad_result_is_null_and_the_task_succeeds(world, task, text, said):
    job = task(writing(text))
    run = job.start()
    world.exit(world.running_driver())

    assert (run.result()["state"], run.result()["result"], job.xcoms["result"]) == ("succeeded", None, None)
    assert said in job.log


@only_kubeflow
@pytest.mark.modes("blocking")
def test_a_failed_job_can_leave_one_and_secrets_are_masked(world, task):
    mask_secret("a-warehouse-passphrase")
    job = task(writing('{"url": "db?password=a-warehouse-passphrase"}'))
    run = job.start()
    world.exit(world.running_driver(), 1)

    assert run.outcome["state"] == "failed"
    assert job.xcoms["result"] == {"url": "db?password=***"}
    assert "result holds a secret" in job.log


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
    assert isinstance(run.error(), SparkTaskError) if code else run.result()["result"] is None
    assert "Could not save" not in job.log
    world.assert_nothing_left(drivers=1)
