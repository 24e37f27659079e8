"""Telling a retry from a clear and from a new DAG run, by what each version of Airflow gives a task."""

import pytest

from airflow_spark_lifecycle.model.identity import TaskIdentity, TaskTry, TryToken
from airflow_spark_lifecycle.model.stored import EPOCH

MONDAY, TUESDAY = EPOCH.add(days=4), EPOCH.add(days=5)

# The earlier try was number 1 with max_tries 1, in a run that started on Monday and had no clears.
# Now: try number, max_tries, retries, the run's start, its clears. Then: a retry on Airflow 3.3, and before it.
CASES = {
    "a retry": (2, 1, 1, MONDAY, 0, True, True),
    "a retry after another task was cleared": (2, 1, 1, MONDAY, 1, True, True),
    "a retry after retries was raised": (2, 1, 5, MONDAY, 1, True, True),
    "a retry after retries was lowered": (2, 1, 0, MONDAY, 0, True, True),
    "an extra try that the scheduler gave an orphaned task": (3, 1, 1, MONDAY, 0, True, True),
    "an extra try after a clear while running": (3, 1, 1, MONDAY, 1, False, True),
    "a clear": (2, 2, 1, MONDAY, 1, False, False),
    "a clear after retries was lowered": (2, 1, 0, MONDAY, 1, False, True),
    "a clear of a finished run": (2, 1, 1, TUESDAY, 1, False, False),
    "the first try of a new run": (1, 1, 1, TUESDAY, 0, False, False),
    "the second try of a new run": (2, 1, 1, TUESDAY, 0, False, False),
    "another `dags test` for the same date": (1, 1, 1, MONDAY, 0, False, False),
}


@pytest.mark.parametrize("counts_every_clear", [True, False])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_what_is_a_retry(case, counts_every_clear):
    try_number, max_tries, retries, started_at, clears, with_count, without_count = case
    earlier = TryToken(1, MONDAY, None, MONDAY, 0 if counts_every_clear else None)
    try_token = TryToken(try_number, TUESDAY.add(hours=1), None, started_at, clears if counts_every_clear else None)
    this_try = TaskTry(TaskIdentity("", "dag", "run", "task", -1, max_tries), try_token, retries)

    assert this_try.is_retry_of(earlier, 1) == (with_count if counts_every_clear else without_count)


@pytest.mark.parametrize(("traceparent", "retries", "is_retry"), [("renewed", 1, False), ("first", 0, True)])
def test_the_trace_context_tells_which_task_was_cleared(traceparent, retries, is_retry):
    earlier = TryToken(1, MONDAY, None, MONDAY, 0, "first")
    try_token = TryToken(2, TUESDAY, None, MONDAY, 1, traceparent)
    this_try = TaskTry(TaskIdentity("", "dag", "run", "task", -1, 1), try_token, retries)

    assert this_try.is_retry_of(TryToken.from_json(earlier.to_json()), 1) == is_retry


def test_the_first_try_of_a_new_run_supersedes_every_try_of_the_deleted_one():
    old, new = TryToken(3, MONDAY, None, MONDAY), TryToken(1, TUESDAY, None, TUESDAY)

    assert (new.supersedes(old), old.supersedes(new)) == (True, False)
    assert TryToken.from_json(new.to_json()) == new
