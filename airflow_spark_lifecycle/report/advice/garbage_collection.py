"""Tasks that stand still while the JVM collects garbage."""

from __future__ import annotations

from airflow_spark_lifecycle.report.advice.advice import Advice, Kind, amount
from airflow_spark_lifecycle.report.advice.complete_run import CompleteRun

_HEAVY_SHARE = 0.2
# What is left even with plenty of heap.
_USUAL_SHARE = 0.05
# Below this, the collections aren't for lack of room.
_LEAST_FULL = 0.5


def garbage_collection(complete: CompleteRun) -> Advice | None:
    share, heap = complete.metrics.gc_share or 0, complete.task_heap_mib
    peaks = complete.run.peaks_of(complete.task_role)
    peak = (peaks and peaks.peak_heap_mib) or 0
    saved = (share - _USUAL_SHARE) * complete.seconds_with_tasks
    if share < _HEAVY_SHARE or not heap or peak < _LEAST_FULL * heap or not complete.is_worth(saved):
        return None
    return Advice(
        Kind.GARBAGE_COLLECTION,
        f"Garbage collection took {share:.0%} of the tasks' time, with up to {amount(peak)} of a {amount(heap)} heap "
        f"in use. Twice the heap, or keeping fewer objects alive, could save up to {complete.time_saved(saved)}. "
        + complete.cost_of_doubled_heap,
        complete.doubled_heap,
        {"gc_share": share, "asked_mib": heap, "peak_mib": peak, "saved_seconds": saved},
    )
