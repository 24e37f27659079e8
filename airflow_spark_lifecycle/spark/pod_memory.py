"""How much memory Spark asks Kubernetes for, for a driver or an executor. Every size is in MiB."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

Role = Literal["driver", "executor"]
Part = Literal["heap", "overhead"]

MEMORY_PROPERTIES = (
    *(
        f"spark.{role}.{name}"
        for role in ("driver", "executor")
        for name in ("memory", "memoryOverhead", "memoryOverheadFactor", "minMemoryOverhead")
    ),
    "spark.kubernetes.memoryOverheadFactor",
    "spark.memory.offHeap.enabled",
    "spark.memory.offHeap.size",
    "spark.executor.pyspark.memory",
)
"""All that `read_pod_memory` reads."""

_MEBIBYTES = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}


@dataclass(frozen=True, slots=True)
class PodMemory:
    heap: int
    overhead_factor: float = 0.1
    least_overhead: int = 384
    given_overhead: int | None = None
    other: int = 0
    """Such as off-heap memory, and what is reserved for PySpark."""

    @property
    def overhead(self) -> int:
        if self.given_overhead is not None:
            return self.given_overhead
        return max(int(self.overhead_factor * self.heap), self.least_overhead)

    @property
    def total(self) -> int:
        return self.heap + self.overhead + self.other

    def size_of(self, part: Part) -> int:
        return self.heap if part == "heap" else self.overhead

    def with_size(self, part: Part, size: int) -> PodMemory:
        return replace(self, heap=size) if part == "heap" else replace(self, given_overhead=size)

    def doubled(self, part: Part, largest_pod: int) -> int:
        """Twice that part, or as much of it as fits. A larger heap can bring a larger overhead with it."""
        present = self.size_of(part)
        larger = range(present + 1, 2 * present + 1)
        return present + bisect_right(larger, largest_pod, key=lambda size: self.with_size(part, size).total)


def read_pod_memory(conf: Mapping[str, object], role: Role, *, is_jvm: bool) -> PodMemory:
    """Reads it from Spark's properties. Raises `ValueError` if one of them is not a size or a number."""

    def size(key: str, default: int) -> int:
        return parse_size(str(conf.get(key, default)))

    shared_factor = conf.get("spark.kubernetes.memoryOverheadFactor", 0.1 if is_jvm else 0.4)
    other = 0
    if role == "executor":
        has_off_heap = str(conf.get("spark.memory.offHeap.enabled")).lower() == "true"
        other += parse_size(str(conf.get("spark.memory.offHeap.size", 0)), default_unit="b") if has_off_heap else 0
        other += 0 if is_jvm else size("spark.executor.pyspark.memory", 0)
    overhead_key = f"spark.{role}.memoryOverhead"
    return PodMemory(
        heap=size(f"spark.{role}.memory", 1024),
        overhead_factor=float(str(conf.get(f"spark.{role}.memoryOverheadFactor", shared_factor))),
        least_overhead=size(f"spark.{role}.minMemoryOverhead", 384),
        given_overhead=size(overhead_key, 0) if overhead_key in conf else None,
        other=other,
    )


def setting_of(role: Role, part: Part) -> str:
    """The name of that part's setting in `spark/settings.py`."""
    return f"{role}_{'memory' if part == 'heap' else 'overhead'}"


def parse_size(text: str, default_unit: str | None = "m") -> int:
    """Reads Spark's 2g and Kubernetes' 2Gi alike. As in Spark, every unit is a power of 1,024."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) ?(?:(b)|([kmgt])i?b?)?", text.strip().lower())
    if match is None or (unit := match[2] or match[3] or default_unit) is None:
        raise ValueError(f"{text[:40]!r} is not a size such as 512m or 16g.")
    return int(float(match[1]) * _MEBIBYTES[unit])


def format_size(size: int) -> str:
    return f"{size // 1024}g" if size and size % 1024 == 0 else f"{size}m"
