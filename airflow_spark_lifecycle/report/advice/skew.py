"""A stage that waits for one task."""

from __future__ import annotations

from airflow_spark_lifecycle.report.advice.advice import Advice, Kind, named
from airflow_spark_lifecycle.report.advice.complete_run import CompleteRun
from airflow_spark_lifecycle.report.spark_metrics import Stage
from airflow_spark_lifecycle.report.text import duration

_LEAST_TASKS = 3
# An executor's first task can take several seconds just to load classes and start Python.
_LEAST_LONGEST_SECONDS = 10
_TIMES_THE_MEDIAN = 5
_SPLITS_JOINS = ("spark.sql.adaptive.enabled", "spark.sql.adaptive.skewJoin.enabled")


def is_skewed(stage: Stage) -> bool:
    least = max(_LEAST_LONGEST_SECONDS, _TIMES_THE_MEDIAN * stage.median_task_seconds)
    return stage.tasks >= _LEAST_TASKS and stage.longest_task_seconds >= least


def skew(complete: CompleteRun) -> Advice | None:
    def excess(stage: Stage) -> float:
        """The seconds that even tasks would save, with every slot busy until the end."""
        even = max(stage.median_task_seconds, stage.task_seconds / min(complete.slots, stage.tasks))
        waited = min(stage.seconds, stage.longest_task_seconds + _start_of_longest(stage, complete.slots))
        return max(0, waited - even)

    stages = [stage for stage in complete.metrics.slowest_stages if is_skewed(stage)]
    # Stages can overlap, so their times don't simply add up.
    saved = min(sum(map(excess, stages)), complete.seconds_with_tasks)
    if not complete.is_worth(saved):
        return None
    worst = max(stages, key=excess)
    may_be_join = worst.sql and worst.shuffle_read_bytes > 0
    settings = {key: "true" for key in _SPLITS_JOINS if may_be_join and not complete.is_on(key, default=True)}
    return Advice(
        Kind.SKEW,
        f"In {named(worst)} one task took {duration(worst.longest_task_seconds)}, and the median of "
        f"{worst.tasks:,} took {duration(worst.median_task_seconds)}. {_cure(worst)} "
        + ("If the stage is a join, adaptive execution can split that task. " if settings else "")
        + f"Even tasks would save {complete.time_saved(saved)}.",
        settings,
        {
            "stage": worst.id,
            "tasks": worst.tasks,
            "longest_task_seconds": worst.longest_task_seconds,
            "median_task_seconds": worst.median_task_seconds,
            "longest_task_records": worst.longest_task_records,
            "records": worst.records,
            "saved_seconds": saved,
        },
    )


def _start_of_longest(stage: Stage, slots: int) -> float:
    """When the longest task began at the latest: after all the others. Any other time was a wait for executors."""
    return max(0, stage.task_seconds - stage.longest_task_seconds) / slots


def _cure(stage: Stage) -> str:
    if stage.longest_task_records * stage.tasks <= 2 * stage.records:
        return "Look for records that are slow to process, or a slow node, and repartition to spread them."
    read = f"It read {min(1, stage.longest_task_records / max(1, stage.records)):.0%} of the records."
    if stage.shuffle_read_bytes:
        return f"{read} Filter out or salt the most frequent keys, or repartition by a more even one."
    return f"{read} Split the largest input, or repartition after reading it."
