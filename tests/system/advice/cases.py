"""Jobs, the advice that each should get, and their properties. A name is also that of the recorded run."""

from typing import NamedTuple

TWO_CORES = {"spark.executor.cores": 2}
SMALL_HEAP = {"spark.executor.memory": "512m"}
NOT_ADAPTIVE = {"spark.sql.adaptive.enabled": False}


class Case(NamedTuple):
    workload: str
    conf: dict
    kinds: tuple = ()


HEALTHY = {
    "healthy-short": Case("short", {"spark.executor.instances": 2}),
    "healthy-python": Case("python_arithmetic", {"spark.executor.instances": 2}),
    "healthy-sql": Case("join_and_aggregate", TWO_CORES),
}
TOO_LARGE = {
    "oversized": Case(
        "needs_some_memory",
        {"spark.executor.memory": "8g", "spark.driver.memory": "4g"},
        ("executor_memory", "driver_memory"),
    ),
    "oversized-with-garbage": Case("makes_garbage", {"spark.executor.memory": "4g"}, ("executor_memory",)),
    "idle": Case("one_partition", {"spark.executor.instances": 3}, ("idle_cores",)),
}
SLOW = {
    "spill": Case("large_sort", SMALL_HEAP | NOT_ADAPTIVE | {"spark.sql.shuffle.partitions": 2}, ("spill",)),
    "small-tasks": Case("tiny_groups", NOT_ADAPTIVE | {"spark.sql.shuffle.partitions": 4000}, ("small_tasks",)),
    "garbage-collection": Case("many_live_objects", SMALL_HEAP, ("garbage_collection",)),
}
CASES = {
    **HEALTHY,
    **TOO_LARGE,
    **SLOW,
    "skew": Case("one_frequent_key", {"spark.executor.cores": 4}, ("skew",)),
    "near-the-limit": Case(
        "fills_the_drivers_pod", {"spark.driver.memory": "512m", "spark.master": "local[1]"}, ("driver_memory",)
    ),
}
