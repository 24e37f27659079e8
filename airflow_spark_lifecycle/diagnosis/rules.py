"""The exceptions that we can say more about. Each rule is tested on real Spark's log, in `tests/diagnosis/`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from airflow_spark_lifecycle.model.outcome import Cause
from airflow_spark_lifecycle.spark.pod_memory import Role


class OutOfMemory(NamedTuple):
    role: Role
    part: Literal["heap", "overhead"]


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    pattern: str
    """Matched at the start of an exception, where its class is. Its message may quote anything."""
    advice: str
    """Each name in braces is one of `spark/settings.py`."""
    role: Role | None = None
    """It applies only to an exception that was thrown there."""
    cause: Cause = Cause.DRIVER_FAILED
    summary: str = ""
    out_of_memory: OutOfMemory | None = None


_HEAP = r"java\.lang\.OutOfMemoryError: (?:Java heap space|GC overhead limit exceeded)"
_OTHER_JVM_MEMORY = r"java\.lang\.OutOfMemoryError\b"
_OTHER_JVM_MEMORY_ADVICE = "The quote names the JVM's limit. Use less, or raise that limit and make room for it in "
_LOST = r"(?:ExecutorLostFailure \(.{1,100}?\) Reason: )?The executor with id \d+ exited with exit code "

DRIVER_OVERHEAD_ADVICE = (
    "Raise {driver_overhead}. Python and native code use that memory, so collect less into them if you can."
)

# An executor's pod can show these too.
EXECUTOR_HEAP = Rule(
    "executor heap",
    rf"{_HEAP}|{_LOST}52\b",
    "Raise {executor_memory}. Or give each task less: use more partitions, or spread a skewed key.",
    role="executor",
    cause=Cause.EXECUTOR_OUT_OF_MEMORY,
    summary="An executor ran out of heap",
    out_of_memory=OutOfMemory("executor", "heap"),
)
EXECUTOR_EVICTED = Rule(
    "executor evicted",
    rf"{_LOST}.{{1,100}}? The API gave the following brief reason: Evicted",
    "Kubernetes' reason is in the quote. If it is disk, give the executors a larger volume for Spark's local "
    "folders, or shuffle and cache less. If the node was short of something, give the task retries.",
    role="executor",
    cause=Cause.EXECUTOR_EVICTED,
    summary="Kubernetes evicted an executor",
)
EXECUTOR_OVERHEAD = Rule(
    "executor overhead",
    rf"{_LOST}137\b.{{0,100}}? exit code: 137 termination reason: OOMKilled",
    "Raise {executor_overhead}. Python workers and native code use that memory, and a larger heap doesn't help.",
    role="executor",
    cause=Cause.EXECUTOR_OUT_OF_MEMORY,
    summary="An executor was killed for using more than its memory limit",
    out_of_memory=OutOfMemory("executor", "overhead"),
)

# The first that matches applies.
RULES = (
    Rule(
        "driver heap",
        rf"{_HEAP}|org\.apache\.spark\.SparkException: Not enough memory to build and broadcast",
        "Raise {driver_memory}. Or bring less to the driver with collect(), toPandas() and broadcasts.",
        role="driver",
        cause=Cause.OUT_OF_MEMORY,
        summary="The driver ran out of heap",
        out_of_memory=OutOfMemory("driver", "heap"),
    ),
    EXECUTOR_HEAP,
    Rule(
        "other memory of the driver's JVM",
        _OTHER_JVM_MEMORY,
        _OTHER_JVM_MEMORY_ADVICE + "{driver_overhead}.",
        role="driver",
        cause=Cause.OUT_OF_MEMORY,
        summary="The driver ran out of memory",
    ),
    Rule(
        "other memory of an executor's JVM",
        _OTHER_JVM_MEMORY,
        _OTHER_JVM_MEMORY_ADVICE + "{executor_overhead}.",
        role="executor",
        cause=Cause.EXECUTOR_OUT_OF_MEMORY,
        summary="An executor ran out of memory",
    ),
    Rule(
        "Python's memory on the driver",
        r"MemoryError\b",
        "Check the size of what that line builds. If it is right, raise {driver_overhead}.",
        role="driver",
        cause=Cause.OUT_OF_MEMORY,
        summary="The driver's Python ran out of memory",
    ),
    EXECUTOR_EVICTED,
    EXECUTOR_OVERHEAD,
    Rule(
        "Python worker crashed",
        r"org\.apache\.spark\.SparkException: Python worker exited unexpectedly",
        "The log doesn't say why. If the worker ran out of memory, raise {executor_overhead}. "
        "If native code crashed, spark.python.worker.faulthandler.enabled shows where.",
        role="executor",
    ),
    Rule(
        "driver forbidden",
        r"io\.fabric8\.\S+Exception: .{0,500}? is forbidden: User \S+ cannot ",
        "Let the driver's service account manage pods, services, ConfigMaps and volume claims in this namespace. "
        "Or name an account that may, in {service_account}.",
        role="driver",
        cause=Cause.DRIVER_FORBIDDEN,
        summary="Kubernetes refused the driver's request",
    ),
    Rule(
        "results too large",
        r"org\.apache\.spark\.SparkException: Job aborted due to stage failure: Total size of serialized results",
        "Write the result to storage instead of collecting it, or raise {max_result_size}.",
    ),
    Rule(
        "task too large",
        r"org\.apache\.spark\.SparkException: Job aborted due to stage failure: Serialized task ",
        "Read the data from storage or broadcast it, rather than send it with each task. Or raise {max_message_size}.",
    ),
    Rule(
        "broadcast too slow",
        r"org\.apache\.spark\.SparkException: Could not execute broadcast in ",
        "Make the broadcast side of the join quicker, or don't broadcast it. Or raise {broadcast_timeout}.",
    ),
    Rule(
        "stack overflow",
        r"java\.lang\.StackOverflowError\b",
        "Look for a loop before that line which makes the plan longer each time, and call localCheckpoint() in it. "
        "Or give the JVM a larger stack, with -Xss in its Java options.",
    ),
    Rule(
        "program missing",
        r'java\.io\.IOException: Cannot run program "',
        "Put that program in the image, or correct its path. For Python, see spark.pyspark.python and PYSPARK_PYTHON.",
    ),
    Rule(
        "module missing",
        r"ModuleNotFoundError: ",
        "Install it in the image, or add it to {py_files}. A folder on the driver's sys.path doesn't reach executors.",
    ),
    Rule(
        "JDBC driver missing",
        r"java\.sql\.SQLException: No suitable driver",
        "Check the URL. Add the database's JDBC driver to {jars}, and give its class in the option `driver`.",
    ),
    Rule(
        "class missing",
        r"java\.lang\.ClassNotFoundException: ",
        "Check the class's name. Put its jar in the image, or add it to {jars}.",
    ),
    Rule(
        "file system missing",
        r"org\.apache\.hadoop\.fs\.UnsupportedFileSystemException: ",
        "Check the path's scheme: S3's is s3a. Put the jar of its connector in the image, or add it to {jars}.",
    ),
    Rule(
        "main class missing",
        r"Error: Failed to load class ",
        "Correct {main_class}. If it is right, check that the job's jar has that class.",
    ),
    Rule(
        "script missing",
        r"\S*python[\d.]*: can't open file ",
        "Correct {application}. A local:// path has to exist in the image.",
    ),
    Rule(
        "invalid query",
        r"(?:pyspark|org\.apache\.spark)\.[\w.]+\.(?:Analysis|Parse)Exception: ",
        "Correct the query, or the table or path that it names.",
    ),
)


def rule_for(exception: str, role: Role | None) -> Rule | None:
    applicable = (rule for rule in RULES if rule.role in (None, role))
    return next((rule for rule in applicable if re.match(rule.pattern, exception)), None)
