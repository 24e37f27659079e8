"""The sizes of a run's pods, as its properties made them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from airflow_spark_lifecycle.report.measured_run import MeasuredRun, RoleUsage
from airflow_spark_lifecycle.report.spark_metrics import Memory
from airflow_spark_lifecycle.spark.pod_memory import Part, PodMemory, Role, format_size, read_pod_memory

RESERVED_HEAP_MIB = 300
"""Spark keeps this much of a heap out of execution and storage memory."""

_STEP_MIB = 128


def usage_of(run: MeasuredRun, role: Role) -> RoleUsage:
    return run.driver if role == "driver" else run.executors


def peaks_of(run: MeasuredRun, role: Role) -> Memory | None:
    if run.metrics is None:
        return None
    return run.metrics.driver if role == "driver" else run.metrics.executors


def pod_of(run: MeasuredRun, role: Role) -> PodMemory | None:
    """None without the listener's figures."""
    peaks = peaks_of(run, role)
    if run.metrics is None or peaks is None or not peaks.heap_mib:
        return None
    settings = run.metrics.settings
    is_jvm = settings.get("spark.kubernetes.resource.type", "java") == "java"
    try:
        pod = replace(read_pod_memory(settings, role, is_jvm=is_jvm), heap=peaks.heap_mib)
    except ValueError:
        return None
    if not 0 <= pod.overhead_factor < 100:
        return None
    # A pod can be larger than its properties say, for a sidecar. If it is smaller, something else has sized it.
    room = math.ceil(usage_of(run, role).memory_mib) - pod.heap - pod.other
    return pod.with_size("overhead", room) if 0 <= room < pod.overhead else pod


def round_up(mib: float) -> int:
    return math.ceil(mib / _STEP_MIB) * _STEP_MIB


def properties(role: Role, sizes: Mapping[Part, int]) -> dict[str, str]:
    names = {"heap": "memory", "overhead": "memoryOverhead"}
    return {f"spark.{role}.{names[part]}": format_size(size) for part, size in sizes.items()}
