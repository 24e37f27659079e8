"""Tasks whose data doesn't fit in their memory."""

from __future__ import annotations

import math

from airflow_spark_lifecycle.report.advice.advice import FILE_SPLIT, MIB, Advice, Kind, amount, named
from airflow_spark_lifecycle.report.advice.complete_run import CompleteRun
from airflow_spark_lifecycle.report.advice.skew import is_skewed
from airflow_spark_lifecycle.report.spark_metrics import Stage

# Spark doesn't time a spill. This is how fast a core compresses and writes data, and then reads and merges it.
_SPILLED_BYTES_PER_SECOND = 50 * MIB
_LARGEST_SHARE_OF_STAGE = 0.5
_LEAST_PARTITION_MIB = 4
_PARTITIONS = "spark.sql.shuffle.partitions"
_ADVISORY_SIZE = "spark.sql.adaptive.advisoryPartitionSizeInBytes"


def spill(complete: CompleteRun) -> Advice | None:
    metrics = complete.metrics
    # A task that spills because it has most of the data needs the cure for skew.
    skewed_bytes = sum(stage.spill_bytes for stage in metrics.slowest_stages if is_skewed(stage))
    stages = [stage for stage in metrics.slowest_stages if stage.spill_bytes and stage.tasks and not is_skewed(stage)]
    if not stages or not metrics.task_seconds:
        return None
    spilled = max(0, metrics.spill_bytes - skewed_bytes)
    share_of_tasks = min(_LARGEST_SHARE_OF_STAGE, spilled / _SPILLED_BYTES_PER_SECOND / metrics.task_seconds)
    saved = share_of_tasks * complete.seconds_with_tasks
    if not complete.is_worth(saved):
        return None

    worst = max(stages, key=lambda stage: stage.spill_bytes)
    # What a task spilled, and what it still held at its end, should fill half of its memory.
    room = complete.managed_mib / complete.slots_per_pod
    times = math.ceil(2 * (worst.memory_spill_bytes / worst.tasks / MIB + room) / room)
    if settings := _smaller_tasks(complete, worst, times):
        cure, cost = f"About {worst.tasks * times:,} smaller tasks would fit in memory.", ""
    else:
        settings, cost = complete.doubled_heap, f" {complete.cost_of_doubled_heap}"
        cure = f"Repartition its data into about {worst.tasks * times:,} parts, or double the heap to spill less."
    return Advice(
        Kind.SPILL,
        f"Tasks spilled {amount(spilled / MIB)} to disk, {amount(worst.spill_bytes / MIB)} of it in {named(worst)}, "
        f"which has {worst.tasks:,} tasks. {cure} Not spilling would save {complete.time_saved(saved)}.{cost}",
        settings,
        {
            "spill_bytes": spilled,
            "stage": worst.id,
            "tasks": worst.tasks,
            "advised_tasks": worst.tasks * times,
            "saved_seconds": saved,
        },
    )


def _smaller_tasks(complete: CompleteRun, stage: Stage, times: int) -> dict[str, str]:
    """The properties that give the stage so many times its tasks. There are none if the job's code sets the number."""
    wanted = stage.tasks * times
    if not stage.sql:
        is_default = stage.tasks == complete.count("spark.default.parallelism", 0)
        return {"spark.default.parallelism": str(wanted)} if is_default else {}
    read_mib = (stage.shuffle_read_bytes or stage.input_bytes) // MIB
    size = max(_LEAST_PARTITION_MIB, read_mib // wanted)
    if not stage.shuffle_read_bytes:
        return {FILE_SPLIT: f"{size}m"} if read_mib and size < complete.size_mib(FILE_SPLIT, 128) else {}
    partitions = complete.count(_PARTITIONS, 200)
    merges = all(
        complete.is_on(key, default=True)
        for key in ("spark.sql.adaptive.enabled", "spark.sql.adaptive.coalescePartitions.enabled")
    )
    if stage.tasks > partitions or (stage.tasks < partitions and not merges):
        return {}
    settings = {_PARTITIONS: str(wanted)} if wanted > partitions else {}
    # Adaptive execution would merge the new partitions again.
    if merges and size < complete.size_mib(_ADVISORY_SIZE, 64):
        settings[_ADVISORY_SIZE] = f"{size}m"
    return settings
