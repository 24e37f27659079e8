"""So many short tasks that sending them out is much of the work."""

from __future__ import annotations

import math

from airflow_spark_lifecycle.report.advice.advice import FILE_SPLIT, MIB, Advice, Kind, named
from airflow_spark_lifecycle.report.advice.complete_run import CompleteRun
from airflow_spark_lifecycle.report.spark_metrics import Stage
from airflow_spark_lifecycle.report.text import duration

_LEAST_TASKS = 1000
_SHORT_SECONDS = 0.2
_GOOD_SECONDS = 2
_GOOD_BYTES = 64 * MIB
_TASKS_PER_SLOT = 3
_LEAST_REDUCTION = 4


def small_tasks(complete: CompleteRun) -> Advice | None:
    metrics = complete.metrics
    if metrics.tasks < _LEAST_TASKS or metrics.median_task_seconds >= _SHORT_SECONDS or not metrics.task_seconds:
        return None
    stages = [
        stage
        for stage in metrics.slowest_stages
        if stage.median_task_seconds < _SHORT_SECONDS and stage.tasks >= _LEAST_REDUCTION * _enough(complete, stage)
    ]
    if not stages:
        return None
    worst = max(stages, key=lambda stage: stage.tasks)
    # One property sizes all these stages, so the heaviest decides. It sizes shuffles that were then merged, too.
    alike = (
        each
        for each in metrics.slowest_stages
        if each.tasks == worst.tasks or (_is_shuffle(each) and _is_shuffle(worst))
    )
    enough = max(_enough(complete, stage) for stage in alike)
    overhead = min(1, metrics.task_overhead_seconds / metrics.task_seconds)
    saved = overhead * (1 - enough / worst.tasks) * complete.seconds_with_tasks
    if not complete.is_worth(saved):
        return None
    settings = _fewer_tasks(complete, worst, enough)
    how = "" if settings else f", from coalesce({enough}) or fewer and larger input files,"
    return Advice(
        Kind.SMALL_TASKS,
        f"The job ran {metrics.tasks:,} tasks with a median of {duration(metrics.median_task_seconds)}, and "
        f"{overhead:.0%} of their time went into sending them out and back. About {enough:,} tasks instead of "
        f"{worst.tasks:,} in {named(worst)} and those like it{how} would save {complete.time_saved(saved)}.",
        settings,
        {
            "tasks": metrics.tasks,
            "median_task_seconds": metrics.median_task_seconds,
            "overhead_share": overhead,
            "stage": worst.id,
            "advised_tasks": enough,
            "saved_seconds": saved,
        },
    )


def _is_shuffle(stage: Stage) -> bool:
    return stage.sql and stage.shuffle_read_bytes > 0


def _enough(complete: CompleteRun, stage: Stage) -> int:
    by_time = (stage.task_seconds - stage.task_overhead_seconds) / _GOOD_SECONDS
    by_size = (stage.input_bytes + stage.shuffle_read_bytes) / _GOOD_BYTES
    return math.ceil(max(_TASKS_PER_SLOT * complete.slots, by_time, by_size))


def _fewer_tasks(complete: CompleteRun, stage: Stage, enough: int) -> dict[str, str]:
    """The property that gives the stage fewer tasks. None does if the job's code, or its files, set the number."""
    if _is_shuffle(stage) and stage.tasks == complete.count("spark.sql.shuffle.partitions", 200):
        return {"spark.sql.shuffle.partitions": str(enough)}
    if stage.tasks == complete.count("spark.default.parallelism", 0):
        return {"spark.default.parallelism": str(enough)}
    if stage.sql and stage.input_bytes and complete.size_mib(FILE_SPLIT, 128) < 128:
        return {FILE_SPLIT: "128m"}
    return {}
