"""One piece of advice, and the wording that all kinds share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.report.spark_metrics import Stage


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
        return {
            "kind": self.kind.value,
            "message": self.message,
            "settings": dict(self.settings),
            "evidence": {
                name: round(value, 3) if isinstance(value, float) else value for name, value in self.evidence.items()
            },
        }


def amount(mib: float) -> str:
    return f"{mib / 1024:,.1f} GiB" if mib >= 1024 else f"{mib:.0f} MiB"


def named(stage: Stage) -> str:
    return f"stage {stage.id} ({stage.name})" if stage.name else f"stage {stage.id}"
