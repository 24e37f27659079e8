"""Each capture of real Spark gets the right cause, quote, place and advice. `capture.py` makes them again."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from airflow_spark_lifecycle import SparkInfrastructureError, SparkJobError
from airflow_spark_lifecycle.diagnosis.rules import RULES, rule_for
from airflow_spark_lifecycle.model.driver import read_driver
from airflow_spark_lifecycle.model.outcome import MESSAGE_LIMIT
from tests.diagnosis.failures import FAILURES, STALLS
from tests.diagnosis.replay import CAPTURES, log_of, pod_of, replay, replay_capture, report_of

OTHER_CAPTURES = Path(__file__).parents[3] / "shared" / "faults" / "spark"


class Right(NamedTuple):
    cause: str
    says: tuple[str, ...]
    """Parts of the XCom's message."""
    advises: str = ""
    out_of_memory: tuple[str, str] | None = None
    never_says: str = "Py4J"


def failed(*says, **rest):
    return Right("driver_failed", says, **rest)


def driver(file, line):
    return f"on the driver, at /opt/spark/shipped/{file}.py:{line}."


def task_at(file, line):
    return f"in a task started at /opt/spark/shipped/{file}.py:{line}."


def executor_heap(*says):
    advice = "Raise executor_memory (spark.executor.memory), now 512m."
    return Right("executor_out_of_memory", ("An executor ran out of heap", *says), advice, ("executor", "heap"))


def driver_heap(*says):
    advice = "Raise driver_memory (spark.driver.memory), now 512m."
    return Right("out_of_memory", ("The driver ran out of heap", *says), advice, ("driver", "heap"))


HEAP = "From its log: java.lang.OutOfMemoryError: Java heap space"
DRIVER_OVERHEAD = 'conf["spark.driver.memoryOverhead"], which is not set'
EXECUTOR_OVERHEAD = 'conf["spark.executor.memoryOverhead"], which is not set'
MISSING_CLASS = failed("From its log: Error: Failed to load class com.example.Total.", advises="Correct java_class.")
FORBIDDEN = Right("driver_forbidden", ('cannot get resource "pods"',), "in service_account (", never_says="Status(")
WORKER_CRASH = failed("on an executor", "Python worker exited unexpectedly", advises=EXECUTOR_OVERHEAD)

RIGHT = {
    "alarming-data": failed(driver("alarming_data", 7), "From its log: ValueError: ticket 7 has no owner"),
    "bad-sql": failed(driver("bad_sql", 4), "[PARSE_SYNTAX_ERROR]", "wher id > 1", advises="query"),
    "driver-direct-memory": Right("out_of_memory", ("Buffers.java:14", "direct buffer memory"), DRIVER_OVERHEAD),
    "logged-in-main": failed(
        "logged_in_main.py:13, which it may have handled",
        "`returns` cannot be found",
        advises="If that exception ended the job: Correct the query",
        never_says="UnresolvedRelation",
    ),
    "missing-module": failed(driver("missing_module", 3), "No module named 'tariffs'", advises="py_files"),
    "missing-path": failed(driver("missing_path", 4), "Path does not exist: file:/data/sales/today", advises="path"),
    "python-memory": Right("out_of_memory", ("python_memory.py:1", "From its log: MemoryError"), DRIVER_OVERHEAD),
    "stream": failed(driver("stream", 5), "From its log: PermissionError: the sink is read-only", never_says="Query"),
    "thread-pool": failed(driver("thread_pool", 5), "From its log: KeyError: 'returns'"),
    "unpicklable": failed(driver("unpicklable", 4), "SparkContext can only be used on the driver"),
    "bad-cast": failed(driver("bad_cast", 4), "[CAST_INVALID_INPUT] The value 'no"),
    "corrupt-file": failed(driver("corrupt_file", 4), "corrupt_file.py is not a Parquet file"),
    "large-broadcast": driver_heap("large_broadcast.py:5", "Not enough memory to build and broadcast"),
    "udf-chain": failed("udf_chain.py:8", task_at("udf_chain", 13), "RuntimeError: no rate for currency"),
    "chained": failed(driver("chained", 7), "KeyError: 'region'", "are incomplete: region is required"),
    "driver-heap": driver_heap(HEAP, "driver_heap.py:4"),
    "driver-overhead": Right("out_of_memory", ("its memory limit",), DRIVER_OVERHEAD, ("driver", "overhead")),
    "executor-direct-memory": Right(
        "executor_out_of_memory", ("An executor ran out of memory, at Buffers.java:14", "direct"), EXECUTOR_OVERHEAD
    ),
    "executor-evicted": Right("executor_evicted", ('exceeds the limit "20Mi"', task_at("fill_disk", 14)), "disk"),
    "executor-failures": executor_heap("exit code 52", "Max number of executor failures (1) reached"),
    "executor-heap": executor_heap(task_at("executor_heap", 4)),
    "executor-heap-json": executor_heap(HEAP, task_at("executor_heap", 4)),
    "executor-overhead": Right(
        "executor_out_of_memory", ("its memory limit", "OOMKilled"), EXECUTOR_OVERHEAD, ("executor", "overhead")
    ),
    "module-on-driver-only": failed(
        "on an executor", task_at("module_on_driver_only", 14), "No module named 'tariffs'", advises="py_files"
    ),
    "forbidden": FORBIDDEN,
    "handled-heap-then-exit": failed("exited with code 3.", never_says="OutOfMemory"),
    "handled-then-exit": failed("Its last output: only 3 of 24 hourly files have arrived", never_says="JSONDecode"),
    "java-main": failed("on the driver, at Totals.java:8.", "NumberFormatException", "the batch size is not valid"),
    "java-task": failed("on an executor, at Totals.java:17, in a task started at Totals.java:13.", "/ by zero"),
    "jdbc-driver-class": failed(driver("jdbc", 7), "ClassNotFoundException: org.postgresql.Driver", advises="jars"),
    "jdbc-no-driver": failed(driver("jdbc", 7), "SQLException: No suitable driver", advises="jars (spark.jars)"),
    "large-result": failed(driver("large_result", 4), "Total size", advises='conf["spark.driver.maxResultSize"]'),
    "missing-class": MISSING_CLASS,
    "missing-class-json": MISSING_CLASS,
    "missing-script": failed("can't open file '/opt/jobs/nightly.py'", advises="Correct application."),
    "survived-heap": failed(driver("survived_heap", 7), 'scheme "lake"', advises="connector", never_says="Memory"),
    "syntax-error": failed(driver("syntax_error", 1), "From its log: SyntaxError: expected ':'"),
    "udf-error": failed(
        "on an executor, at /opt/spark/shipped/udf_error.py:5,",
        task_at("udf_error", 10),
        "From its log: ValueError: invalid literal for int() with base 10: 'n/a'",
    ),
    "unknown-column": failed(driver("unknown_column", 8), "`amuont`", advises="query", never_says="Aggregate"),
    "worker-crash": WORKER_CRASH,
    "worker-memory": Right(
        "executor_out_of_memory",
        ("its memory limit", task_at("worker_memory", 9), "The pod of executor 1 says: OOMKilled"),
        EXECUTOR_OVERHEAD,
        ("executor", "overhead"),
    ),
    "existing-output": failed(driver("existing_output", 4), "[PATH_ALREADY_EXISTS]", advises="path"),
    "read-only-output": failed(driver("read_only_output", 4), "Mkdirs failed to create file:/usr/reports/today"),
    "no-pandas": failed(driver("to_pandas", 4), "No module named 'pandas'", advises="Install it in the image"),
    "bad-json": failed(driver("bad_json", 7), "12,50"),
    "long-lineage": failed(driver("long_lineage", 7), "StackOverflowError", advises="localCheckpoint()"),
    "slow-broadcast": failed("log: org.apache.spark.SparkException: Could not execute", advises="broadcastTimeout"),
    "large-task": failed(driver("large_task", 6), "Serialized task", advises='conf["spark.rpc.message.maxSize"]'),
    "driver-segfault": failed("code 139. That is the code of SIGSEGV.", "native model", advises="faulthandler"),
    "executor-segfault": failed("Native.java:9", "log: SIGSEGV, in [libjvm.so+", "Unsafe_PutLong", advises="native"),
    "other-python": failed("on an executor", 'Cannot run program "./environment/bin/python"', advises="PYSPARK_PYTHON"),
    "executor-crash": Right("executor_crashed", ("exit code 1.", "missing : /opt/agents/metrics.jar"), "Java options"),
}
OTHERS_RIGHT = {
    "analysis-exception": failed(driver("analysis_exception", 5), "`custmer_id` cannot be resolved"),
    "driver-heap-oom": driver_heap(HEAP),
    "driver-no-rbac": FORBIDDEN,
    "executor-heap-oom": executor_heap(HEAP, task_at("executor_heap_oom", 6)),
    "executor-oomkilled": WORKER_CRASH,
    "handled-traceback-then-exit": failed("data quality check failed", never_says="FileNotFound"),
    "survived-oom-then-other": failed('No FileSystem for scheme "nosuchfs"', never_says="Memory"),
    "udf-exception": failed("on an executor, at /code/udf_exception.py:6,", "float: '12,50 EUR'"),
}


def assert_right(replayed, right):
    error, outcome = replayed.error, replayed.error.outcome
    is_infrastructure = right.cause in ("driver_forbidden", "executor_evicted", "executor_crashed")

    assert (outcome["state"], outcome["cause"]) == ("failed", right.cause)
    assert type(error) is (SparkInfrastructureError if is_infrastructure else SparkJobError)
    assert [part for part in right.says if part not in outcome["message"] or part not in str(error)] == []
    assert right.advises in outcome["advice"]
    assert str(error).endswith(f"\nWhat to try: {outcome['advice']}")
    assert right.never_says not in str(error)
    assert replayed.diagnosis.out_of_memory == right.out_of_memory
    assert len(outcome["message"]) < MESSAGE_LIMIT


@pytest.mark.parametrize("name", RIGHT)
def test_capture(name):
    assert_right(replay_capture(name), RIGHT[name])


@pytest.mark.parametrize("name", [name for name in OTHERS_RIGHT if (OTHER_CAPTURES / name).exists()])
def test_capture_from_another_cluster(name):
    log, pod = ((OTHER_CAPTURES / name / file).read_text() for file in ("driver.log", "driver.pod.json"))

    assert_right(replay(log.splitlines(), json.loads(pod)), OTHERS_RIGHT[name])


@pytest.mark.parametrize("name", ["udf-error", "survived-heap", "driver-heap", "handled-then-exit", "java-task"])
def test_an_executor_that_was_oom_killed_explains_no_other_failure(name):
    found = replay(log_of(name), pod_of(name), report_of("worker-memory")).diagnosis

    assert (found.cause, found.out_of_memory) == (RIGHT[name].cause, RIGHT[name].out_of_memory)


def test_an_executor_can_be_oom_killed_and_exit_with_0():
    assert "says: OOMKilled, exit code 0." in str(replay_capture("worker-memory").error)


def test_a_crashed_worker_is_not_explained_by_the_loss_of_another_executor():
    report = report_of("worker-memory")
    another = replace(report, losses=(replace(report.losses[0], executor="2"),))

    assert_right(replay(log_of("worker-memory"), pod_of("worker-memory"), another), WORKER_CRASH)


@pytest.mark.parametrize(("count", "hours_ago", "is_certain"), [(3, 0, True), (1, 0, False), (3, 10, False)])
def test_sparks_exit_code_is_explained_only_by_a_recent_series_of_losses(count, hours_ago, is_certain):
    pod, report = pod_of("executor-crash"), report_of("worker-memory")
    loss = replace(report.losses[0], at=read_driver(pod).termination.at.subtract(hours=hours_ago))

    found = replay([], pod, replace(report, losses=(loss,) * count)).diagnosis

    assert (found.out_of_memory is not None) is is_certain


def test_a_long_path_loses_whole_folders():
    folders = "/".join(["warehouse"] * 12)
    log = [line.replace("/opt/spark/shipped", f"/{folders}") for line in log_of("missing-module")]

    assert f"at .../{'warehouse/' * 8}missing_module.py:3." in str(replay(log, pod_of("missing-module")).error)


def test_every_failure_has_a_capture_and_every_capture_is_checked():
    assert {*FAILURES, *STALLS} == {path.stem for path in CAPTURES.glob("*.*")}
    assert set(FAILURES) == set(RIGHT)


def test_every_rule_has_a_capture():
    found = [replay_capture(name).findings for name in RIGHT]
    used = {rule_for(each.exception, each.role) for each in found if each.explains_the_end}

    assert [rule.name for rule in RULES if rule not in used] == []
