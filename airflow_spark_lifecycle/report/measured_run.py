"""What is known of one driver and its executors once they have ended. Advice is worked out from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow_spark_lifecycle.diagnosis.rules import OutOfMemory
    from airflow_spark_lifecycle.model.launch import RaisedMemory
    from airflow_spark_lifecycle.report.spark_metrics import SparkMetrics
    from airflow_spark_lifecycle.spark.pod_memory import PodMemory


@dataclass(frozen=True, slots=True)
class Prices:
    per_core_hour: float
    per_gib_hour: float
    currency: str = ""

    def cost(self, core_seconds: float, memory_gib_seconds: float) -> float:
        return (core_seconds * self.per_core_hour + memory_gib_seconds * self.per_gib_hour) / 3600


@dataclass(frozen=True, slots=True)
class RoleUsage:
    """The driver's pod, or all its executors' pods."""

    cores: float = 0
    """What one pod requests."""
    memory_mib: float = 0
    pod_seconds: float = 0
    """How long the pods had their places on nodes, added up."""
    asked: PodMemory | None = None
    """The sizes that the application gives the pod, if it has been read."""


@dataclass(frozen=True, slots=True)
class MeasuredRun:
    succeeded: bool
    seconds: float
    """How long the driver ran."""
    driver: RoleUsage
    executors: RoleUsage
    metrics: SparkMetrics | None = None
    ran_out: OutOfMemory | None = None
    """Set if the job failed, and it is certain that this was for lack of memory."""
    executors_out_of_memory: int = 0
    """Executors that were lost in that way, even if the job went on."""
    prices: Prices | None = None
    raised_memory: tuple[RaisedMemory, ...] = ()
    """The sizes that relaunches gave it, in place of the DAG's."""
    may_miss_executors: bool = False
