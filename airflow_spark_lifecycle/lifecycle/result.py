"""Step 5: what a wait hands to the worker."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from airflow_spark_lifecycle.model.outcome import Outcome
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class MonitorResult:
    target: ApplicationRef
    outcome: Outcome
    api_was_down: bool = False
    """The deadline passed while the API server didn't answer, so reading again may yet find a success."""
    details: Mapping[type, Any] = field(default_factory=dict)
    """What observers have added, each under its class. `triggers/event.py` carries them to the worker."""

    def get(self, kind: type[_T]) -> _T | None:
        return self.details.get(kind)

    def adding(self, *details: object) -> MonitorResult:
        """Replaces earlier details of the same classes. None is skipped."""
        return replace(self, details={**self.details, **{type(each): each for each in details if each is not None}})

    def without(self, kind: type) -> MonitorResult:
        return replace(self, details={key: each for key, each in self.details.items() if key is not kind})

    def with_texts(self, change: Callable[[str], str]) -> MonitorResult:
        """Changes whatever the details quote from a log or a pod."""
        return self.adding(*(each.with_texts(change) for each in self.details.values() if hasattr(each, "with_texts")))
