"""A driver or executors that ran out of memory, or nearly did."""

from __future__ import annotations

import math

from airflow_spark_lifecycle.report.advice.advice import Advice, Kind, amount, properties, round_up
from airflow_spark_lifecycle.report.measured_run import MeasuredRun
from airflow_spark_lifecycle.spark.pod_memory import Part, PodMemory, Role

# A JVM touches all of its heap sooner or later, so what is left is measured against the overhead, not the pod.
_LEAST_FREE_OVERHEAD = 0.1
_FULL_OLD_GENERATION = 0.9
_ONE = {"driver": "The driver", "executor": "An executor"}
_CURES = {"heap": "a heap of {}", "overhead": "a memory overhead of {}"}


def more_memory(run: MeasuredRun, role: Role) -> Advice | None:
    raised = {each.part: each.mebibytes for each in run.raised_memory if each.role == role}
    shortage, limit = _shortage(run, role), math.ceil(run.usage_of(role).memory_mib)
    if shortage is None:
        return _as_relaunched(role, raised, limit) if raised else None
    finding, parts, evidence = shortage
    pod = run.pod_of(role) or run.usage_of(role).asked
    sizes = raised | ({part: _doubled(pod, part) for part in parts} if pod else {})
    cure = " and ".join(_CURES[part].format(amount(size)) for part, size in sizes.items()) or "more memory"
    whom = "it" if role == "driver" else "each executor"
    return Advice(
        Kind(f"{role}_memory"),
        f"{finding} Give {whom} {cure}, so that the next run doesn't fail for lack of memory.",
        properties(role, sizes),
        {"pod_mib": limit, **evidence},
    )


def _as_relaunched(role: Role, raised: dict[Part, int], limit: int) -> Advice:
    return Advice(
        Kind(f"{role}_memory"),
        f"{_ONE[role]} ran out of memory with the DAG's sizes, and the job was launched again with more. "
        "Put the larger sizes in the DAG, so that the next run doesn't have to fail first.",
        properties(role, raised),
        {"pod_mib": limit, "ran_out": " and ".join(raised)},
    )


def _shortage(run: MeasuredRun, role: Role) -> tuple[str, list[Part], dict[str, float | str]] | None:
    """What happened, which parts of the pod's memory were too small, and the figures."""
    who = _ONE[role]
    if run.ran_out is not None and run.ran_out.role == role:
        part = run.ran_out.part
        what = "ran out of heap" if part == "heap" else "used more memory than its pod may"
        return f"{who} {what}, and the job failed.", [part], {"ran_out": part}

    peaks, pod, asked = run.peaks_of(role), run.pod_of(role), run.usage_of(role).asked
    resident = (peaks and peaks.peak_resident_mib) or 0
    # A manifest can set the limit above what Spark asks for. A sidecar's memory is of no use to Spark.
    limit = max(pod.total, asked.total if asked else 0) if pod else 0
    is_near_limit = pod is not None and resident > limit - _LEAST_FREE_OVERHEAD * pod.overhead

    if role == "executor" and (lost := run.executors_out_of_memory):
        # A burst between two readings leaves no sign of which part was too small.
        parts: list[Part] = ["overhead"] if is_near_limit else ["heap", "overhead"]
        finding = f"{who if lost == 1 else f'{lost} executors'} ran out of memory, which loses work."
        return finding, parts, {"executors_lost": lost}
    if is_near_limit:
        finding = f"{who} held up to {amount(resident)}, and its pod is killed at {amount(limit)}."
        return finding, ["overhead"], {"peak_resident_mib": resident}
    if peaks is not None and (share := peaks.retained_share or 0) >= _FULL_OLD_GENERATION:
        finding = f"{who}'s old generation was still {share:.0%} full after garbage collection."
        return finding, ["heap"], {"retained_share": share, "asked_mib": peaks.heap_mib or 0}
    return None


def _doubled(pod: PodMemory, part: Part) -> int:
    # As in a relaunch.
    return 2 * pod.heap if part == "heap" else round_up(2 * max(pod.overhead, pod.least_overhead))
