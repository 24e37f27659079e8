"""One piece of advice, and the wording and the sizes that all kinds share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from airflow_spark_lifecycle.model.stored import Json, fields_as_json
from airflow_spark_lifecycle.report.spark_metrics import Stage
from airflow_spark_lifecycle.spark.pod_memory import Part, Role, format_size

RESERVED_HEAP_MIB = 300
"""Spark keeps this much of a heap out of execution and storage memory."""
_STEP_MIB = 128
MIB = 2**20
FILE_SPLIT = "spark.sql.files.maxPartitionBytes"


class Kind(StrEnum):
    EXECUTOR_MEMORY = "executor_memory"
    DRIVER_MEMORY = "driver_memory"
    IDLE_CORES = "idle_cores"
    SPILL = "spill"
    SKEW = "skew"
    SMALL_TASKS = "small_tasks"
    GARBAGE_COLLECTION = "garbage_collection"


@dataclass(frozen=True, slots=True)
class Advice:
    kind: Kind
    message: str
    settings: Mapping[str, str]
    """Spark's properties, and the values to give them. Empty if only a change to the job's code helps."""
    evidence: Mapping[str, float | str]

    def to_json(self) -> Json:
        evidence = {name: round(each, 3) if isinstance(each, float) else each for name, each in self.evidence.items()}
        return fields_as_json(self) | {"evidence": evidence}


def amount(mib: float) -> str:
    return f"{mib / 1024:,.1f} GiB" if mib >= 1024 else f"{mib:.0f} MiB"


def named(stage: Stage) -> str:
    return f"stage {stage.id} ({stage.name})" if stage.name else f"stage {stage.id}"


def round_up(mib: float) -> int:
    return math.ceil(mib / _STEP_MIB) * _STEP_MIB


def properties(role: Role, sizes: Mapping[Part, int]) -> dict[str, str]:
    names = {"heap": "memory", "overhead": "memoryOverhead"}
    return {f"spark.{role}.{names[part]}": format_size(size) for part, size in sizes.items()}
