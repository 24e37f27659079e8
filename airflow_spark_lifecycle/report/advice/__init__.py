"""What to change so that a job costs less, ends sooner, or doesn't run out of memory. docs/report.md has the rules."""

from __future__ import annotations

from dataclasses import replace

from airflow_spark_lifecycle.report.advice.advice import Advice, Kind
from airflow_spark_lifecycle.report.advice.complete_run import CompleteRun
from airflow_spark_lifecycle.report.advice.garbage_collection import garbage_collection
from airflow_spark_lifecycle.report.advice.idle_cores import idle_cores
from airflow_spark_lifecycle.report.advice.less_memory import less_memory
from airflow_spark_lifecycle.report.advice.more_memory import more_memory
from airflow_spark_lifecycle.report.advice.skew import skew
from airflow_spark_lifecycle.report.advice.small_tasks import small_tasks
from airflow_spark_lifecycle.report.advice.spill import spill
from airflow_spark_lifecycle.report.measured_run import MeasuredRun
from airflow_spark_lifecycle.spark.pod_memory import Role

__all__ = ["Advice", "Kind", "advise"]

_ROLES: tuple[Role, ...] = ("executor", "driver")


def advise(run: MeasuredRun) -> list[Advice]:
    """Gives at most one piece of each kind, with what averts a failure first. All of it can be applied at once."""
    shortages = {role: more_memory(run, role) for role in _ROLES}
    found = list(shortages.values())
    if (complete := CompleteRun.of(run)) is not None:
        uneven, spilled, collecting = skew(complete), spill(complete), garbage_collection(complete)
        # The cure for skew and spill is more tasks, and larger tasks need more memory.
        is_tight = spilled or collecting or shortages[complete.task_role]
        small = None if uneven or is_tight else small_tasks(complete)
        # Curing any of those changes how many cores the job can use.
        idle = None if uneven or small or is_tight else idle_cores(complete)
        found += [uneven, spilled, collecting, small, idle]
        for role in _ROLES:
            if not (shortages[role] or (role == complete.task_role and (is_tight or small))):
                found.append(less_memory(complete, role, idle if role == "executor" else None))
    given = [advice for advice in found if advice is not None]
    # A relaunch's heap gives way to a still larger one, for spill or garbage collection.
    values = {key: value for advice in given for key, value in advice.settings.items()}
    return [replace(advice, settings={key: values[key] for key in advice.settings}) for advice in given]
