"""Real Spark with executors gets the advice that it should, and following it helps."""

import pytest

from tests.system.advice.cases import CASES, HEALTHY, SMALL_HEAP

pytestmark = pytest.mark.timeout(900)


def kinds(report):
    return tuple(advice["kind"] for advice in report["advice"])


def advised_settings(report):
    return {key: value for advice in report["advice"] for key, value in advice["settings"].items()}


@pytest.fixture
def run_case(run_job):
    def run(name):
        case = CASES[name]
        report = run_job(name, case.workload, case.conf)
        assert (report["state"], report["spark_metrics"]["final"]) == ("succeeded", True)
        assert kinds(report) == case.kinds
        return report

    return run


@pytest.fixture
def before_and_after(run_case, run_job):
    """The reports of a case, and of the same job with the advised settings."""

    def run(name):
        case, before = CASES[name], run_case(name)
        after = run_job(f"{name}-advised", case.workload, case.conf | advised_settings(before))
        assert (after["state"], after["executors"]["lost"]) == ("succeeded", {})
        return before, after

    return run


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_gets_no_advice(run_case, name):
    assert run_case(name)["spark_metrics"]["tasks"] > 0


def test_an_oversized_job_succeeds_on_half_the_memory(before_and_after):
    before, after = before_and_after("oversized")

    assert after["memory_gib_seconds"] <= before["memory_gib_seconds"] / 2
    assert kinds(after) == ()


def test_a_heap_full_of_garbage_is_made_smaller(before_and_after):
    before, after = before_and_after("oversized-with-garbage")

    assert after["executors"]["memory_mib"] < 0.8 * before["executors"]["memory_mib"]
    assert "garbage_collection" not in kinds(after)


def test_idle_executors_are_dropped(before_and_after):
    _, after = before_and_after("idle")

    assert (after["executors"]["peak"], kinds(after)) == (1, ())


def test_spill_ends_with_smaller_tasks(before_and_after):
    _, after = before_and_after("spill")

    assert (after["spark_metrics"]["spill_bytes"], kinds(after)) == (0, ())


def test_small_tasks_are_merged(before_and_after):
    before, after = before_and_after("small-tasks")

    assert after["spark_metrics"]["tasks"] < before["spark_metrics"]["tasks"] / 10
    assert kinds(after) == ()


def test_a_larger_heap_collects_less(before_and_after):
    before, after = before_and_after("garbage-collection")

    assert after["spark_metrics"]["gc_share"] < before["spark_metrics"]["gc_share"]


def test_cores_that_wait_for_one_task_are_skew(run_case):
    report = run_case("skew")

    assert report["spark_metrics"]["busy_share"] < 0.5
    assert "most frequent keys" in report["advice"][0]["message"]


def test_a_driver_near_its_limit_gets_more_overhead(run_case):
    assert advised_settings(run_case("near-the-limit")) == {"spark.driver.memoryOverhead": "768m"}


def test_executors_that_ran_out_of_memory_are_cured_without_the_listener(run_job):
    failed = run_job("failed", "outgrows_the_heap", SMALL_HEAP, spark_metrics=False)

    assert (failed["state"], kinds(failed)) == ("failed", ("executor_memory",))
    assert run_job("cured", "outgrows_the_heap", advised_settings(failed), spark_metrics=False)["state"] == "succeeded"
