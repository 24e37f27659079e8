"""What the listener inside a driver has measured. Any job can print such a line, so nothing in one is trusted."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, TypeVar

from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.spark.log import METRICS_MARKER, METRICS_START

_LONGEST_LINE = 12_000
_LARGEST_NUMBER = 10**17
_STAGES_SHOWN = 5
_CONCURRENCY_LEVELS = 18
_NAME_BYTES = 240
_MOST_SETTINGS = 30
_SETTING = re.compile(r"spark\.[A-Za-z.]{1,48}=[A-Za-z0-9.*]{1,20}")

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Memory:
    """Of the driver, or the largest of any executor. What is not known is None."""

    heap_mib: int | None = None
    """What was asked for."""
    peak_heap_mib: int | None = None
    """With garbage, so the job needs less."""
    peak_resident_mib: int | None = None
    """The JVM and Python together."""
    peak_jvm_resident_mib: int | None = None
    peak_jvm_off_heap_mib: int | None = None
    """Classes, compiled code and buffers, as far as the JVM counts them."""
    peak_workers_mib: int | None = None
    """Every process that the JVM has started."""
    peak_managed_mib: int | None = None
    """Executors only: Spark's execution and storage memory, which has no garbage in it."""
    peak_storage_mib: int | None = None
    """Executors only: the part of that which was cached or broadcast."""
    peak_retained_mib: int | None = None
    """What outlived collections: the driver's old generation, or an executor's lowest reading in half a minute."""
    retained_share: float | None = None
    """The driver only: how full its old generation stayed."""


@dataclass(frozen=True, slots=True)
class ActiveStage:
    id: int = 0
    name: str = ""
    tasks: int = 0
    done: int = 0


@dataclass(frozen=True, slots=True)
class Stage:
    """One attempt of a stage that has ended. Times of tasks are those of the successful ones."""

    id: int = 0
    attempt: int = 0
    name: str = ""
    sql: bool = False
    """Whether it belongs to a query or a DataFrame."""
    seconds: float = 0
    tasks: int = 0
    task_seconds: float = 0
    task_overhead_seconds: float = 0
    median_task_seconds: float = 0
    longest_task_seconds: float = 0
    records: int = 0
    longest_task_records: int = 0
    spill_bytes: int = 0
    memory_spill_bytes: int = 0
    input_bytes: int = 0
    shuffle_read_bytes: int = 0
    shuffle_write_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Concurrency:
    """The time during which about the same number of tasks ran: 0, 1, 2, 3 to 4, 5 to 8, and so on."""

    seconds: float = 0
    task_seconds: float = 0


@dataclass(frozen=True, slots=True)
class SparkMetrics:
    """Totals since the driver started, so the last that was seen is the result."""

    sequence: int = 0
    """Grows with each line of one driver."""
    final: bool = False
    driver: Memory = Memory()
    executors: Memory | None = None
    """None in local mode."""
    mixed_executors: bool = False
    """Executors had several sizes, from resource profiles or from a second SparkContext."""
    uses_workers: bool = True
    """False if no stage ran Python, R or a script."""
    busy_share: float | None = None
    gc_share: float | None = None
    peak_slots: int = 0
    """How many tasks could run at once."""
    concurrency: tuple[Concurrency, ...] = ()
    spill_bytes: int = 0
    """As written to disk."""
    memory_spill_bytes: int = 0
    """The same data, as it was in memory."""
    input_bytes: int = 0
    shuffle_read_bytes: int = 0
    shuffle_write_bytes: int = 0
    tasks: int = 0
    failed_tasks: int = 0
    stages: int = 0
    task_seconds: float = 0
    task_overhead_seconds: float = 0
    """The part of `task_seconds` that went into sending tasks out and their results back."""
    median_task_seconds: float = 0
    slowest_stages: tuple[Stage, ...] = ()
    active_stages: tuple[ActiveStage, ...] = ()
    settings: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Those of Spark's properties that advice needs, if they are set."""

    def to_json(self) -> Json:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> SparkMetrics:
        """Reads them. Missing and unknown keys are fine. Raises `ValueError` for a value of the wrong kind."""
        totals, executors = _read(cls, data), data.get("executors")
        return replace(
            totals,
            driver=_read(Memory, data.get("driver") or {}),
            executors=None if executors is None else _read(Memory, executors),
            concurrency=_read_list(Concurrency, data.get("concurrency"), _CONCURRENCY_LEVELS),
            slowest_stages=_read_list(Stage, data.get("slowest_stages"), _STAGES_SHOWN),
            active_stages=_read_list(ActiveStage, data.get("active_stages"), _STAGES_SHOWN),
            settings=_read_settings(data.get("settings") or {}),
        )

    def with_texts(self, change: Callable[[str], str]) -> SparkMetrics:
        return replace(
            self,
            slowest_stages=tuple(replace(each, name=_text(change(each.name))) for each in self.slowest_stages),
            active_stages=tuple(replace(each, name=_text(change(each.name))) for each in self.active_stages),
            settings=_read_settings({key: change(value) for key, value in self.settings.items()}),
        )


def read_metrics_line(line: str) -> SparkMetrics | None:
    if (start := line.rfind(METRICS_START)) < 0:
        return None
    try:
        data, _ = json.JSONDecoder().raw_decode(line[start + len(METRICS_MARKER) : start + _LONGEST_LINE])
        return SparkMetrics.from_json(data)
    except (ValueError, RecursionError):
        return None


def _number(value: object) -> float:
    # NaN fails the comparison too.
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < _LARGEST_NUMBER:
        raise ValueError("A figure of Spark's metrics is not a number in range.")
    return round(value, 3)


def _count(value: object) -> int:
    return int(_number(value))


def _share(value: object) -> float:
    return min(_number(value), 1.0)


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("A flag of Spark's metrics is neither true nor false.")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("A name in Spark's metrics is not text.")
    # This also drops line breaks, terminal escapes and half characters, which a log or a database would trip over.
    text = "".join(each if each.isprintable() else " " for each in value[:_NAME_BYTES])
    while (excess := len(json.dumps(text)) - _NAME_BYTES) > 0:
        text = text[: -max(1, excess // 12)]
    return text


_READERS: dict[object, Callable[[object], object]] = {
    "int": _count,
    "int | None": _count,
    "float": _number,
    "float | None": _share,
    "bool": _flag,
    "str": _text,
}


def _read(kind: type[_T], data: object) -> _T:
    """Reads the fields that hold a single value, each as its annotation says."""
    if not isinstance(data, Mapping):
        raise ValueError("A part of Spark's metrics is not an object.")
    wanted = [each for each in fields(kind) if each.type in _READERS]  # type: ignore[arg-type]
    return kind(
        **{each.name: _READERS[each.type](data[each.name]) for each in wanted if data.get(each.name) is not None}
    )


def _read_list(kind: type[_T], items: object, most: int) -> tuple[_T, ...]:
    if not isinstance(items, list | None):
        raise ValueError("A part of Spark's metrics is not a list.")
    return tuple(_read(kind, each) for each in (items or [])[:most])


def _read_settings(data: object) -> dict[str, str]:
    if not isinstance(data, Mapping):
        raise ValueError("The settings in Spark's metrics are not an object.")
    valid = [
        (key, value) for key, value in data.items() if isinstance(value, str) and _SETTING.fullmatch(f"{key}={value}")
    ]
    return dict(valid[:_MOST_SETTINGS])
