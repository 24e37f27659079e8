"""The driver's log, as it stands in the files of the worker and the triggerer."""

import signal

import pytest

from tests.system.live import logs
from tests.system.live.task import ENDED

LEVELS = {
    "26/01/01 12:00:00 INFO SparkContext: Running Spark": "info",
    "26/01/01 12:00:00 WARN NativeCodeLoader: No native library": "warning",
    "26/01/01 12:00:00 ERROR Executor: Exception in task 0.0": "error",
    "a row that has WARN and ERROR in it": "info",
}
# A trigger would need a quarter of an hour for them.
MANY = 150_000


@pytest.mark.task(driver={"last_words": logs.numbered(20_000)})
def test_a_burst_before_the_exit_is_shown_once(task, mode):
    task.world.exit(task.waits())
    task.assert_ends("success")
    task.assert_log_is_whole(20_000)


@pytest.mark.task(deferrable=True, pauses=True, driver={"first_words": logs.numbered(100)})
def test_a_first_wait_starts_at_the_first_line_with_no_notice(task):
    task.pauses()
    task.unpause()
    task.world.exit(task.waits())
    task.assert_ends("success")
    task.assert_log_is_whole(100)
    assert "may repeat" not in task.log()


@pytest.mark.task(execution_timeout=3600, driver={"first_words": logs.numbered(100)})
def test_a_timeout_does_not_copy_the_log_again(task):
    task.waits()
    task.airflow.until(lambda: logs.numbers(*task.first_try_logs()), lambda shown: 100 in shown)
    task.worker().send_signal(signal.SIGALRM)  # Airflow's timer.
    task.assert_ends("failed")
    assert task.xcom("outcome")["state"] == "timed_out"
    assert logs.faults(task.first_try_logs(), 100) == logs.Faults()


@pytest.mark.task(driver={"first_words": logs.printed(LEVELS)})
def test_sparks_levels_are_the_records(task, mode):
    driver = task.waits()
    task.logs_line(list(LEVELS)[-1])
    task.world.exit(driver)
    task.assert_ends("success")
    records = logs.records(*task.first_try_logs())
    assert {each["event"]: each["level"] for each in records if each["event"] in LEVELS} == LEVELS


@pytest.mark.task(
    deferrable=True,
    driver={"first_words": logs.numbered(MANY), "last_words": logs.printed(logs.TRACEBACK)},
    worker_settings={"log_catch_up_seconds": 1},
    sibling={"deferrable": True, "driver": {"first_words": f"cue speak; {logs.numbered(20)}"}},
)
def test_a_chatty_driver_starves_no_other_and_its_end_is_shown(task):
    quiet = task.sibling
    driver, quiet_driver = task.waits(), quiet.waits()
    task.airflow.until(lambda: logs.numbers(*task.first_try_logs()))
    quiet.world.annotate(quiet_driver, {"speak": "now"})
    task.airflow.until(lambda: logs.numbers(*quiet.first_try_logs()), lambda shown: 20 in shown)
    assert MANY not in logs.numbers(*task.first_try_logs())
    quiet.world.exit(quiet_driver)
    task.world.exit(driver, 1)
    quiet.assert_ends("success")
    task.assert_ends("failed")

    quiet.assert_log_is_whole(20)
    paths = task.first_try_logs()
    assert logs.faults(paths, MANY) == logs.Faults()
    assert len(logs.gaps(*paths)) == 1
    assert [event for event in logs.events(*paths) if event in logs.TRACEBACK] == logs.TRACEBACK
    assert logs.EXCEPTION in logs.exceptions(paths[-1])[0]


def ending_with(words):
    return pytest.mark.task(driver={"last_words": words})


_NUL_IN_AN_ERROR = r"printf 'Traceback (most recent call last):\nValueError: abc\000\n'"
_HALF_A_PAIR = r'{"ts":"2026-01-15T10:00:00Z","level":"ERROR","msg":"Max number of executor failures \ud83d"}'


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(1, marks=ending_with(_NUL_IN_AN_ERROR), id="nul_in_an_error"),
        pytest.param(0, marks=ending_with(r"printf 'abc\000' > /dev/termination-log"), id="nul_in_a_result"),
        pytest.param(11, marks=ending_with(f"printf '%s\\n' '{_HALF_A_PAIR}'; exit 11"), id="half_a_pair"),
    ],
)
def test_text_that_postgresql_refuses_leaves_the_outcome_storable(task, mode, code):
    task.world.exit(task.waits(), code)
    task.airflow.until(lambda: task.airflow.check_alive() or task.row()["state"] in ENDED)
    task.assert_ends("failed")
    assert (task.xcom("outcome")["exit_code"], task.xcom("report")["attempts"]) == (code, 1)
