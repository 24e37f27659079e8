"""What the task asked for. It is stored on the application, so a sensor or the sweeper can honour it too."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from airflow_spark_lifecycle.model.identity import TaskIdentity
from airflow_spark_lifecycle.model.stored import Json


@dataclass(frozen=True, slots=True)
class Terms:
    startup_seconds: float | None = None
    queue_seconds: float | None = None
    hold: bool = False
    keep_succeeded: bool = False
    keep_failed: bool = False
    force_delete: bool = False

    def keeps(self, succeeded: bool) -> bool:
        return self.keep_succeeded if succeeded else self.keep_failed

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Json) -> Terms:
        startup, queue = data.get("startup_seconds"), data.get("queue_seconds")
        return cls(
            None if startup is None else float(startup),
            None if queue is None else float(queue),
            *(bool(data.get(flag)) for flag in ("hold", "keep_succeeded", "keep_failed", "force_delete")),
        )


@dataclass(frozen=True, slots=True)
class Origin:
    task: TaskIdentity
    terms: Terms = field(default_factory=Terms)
    handed_over: bool = False
    """The task didn't wait: a sensor is expected to finalize."""

    def to_json(self) -> Json:
        return {"task": self.task.to_json(), "terms": self.terms.to_json(), "handed_over": self.handed_over}

    @classmethod
    def from_json(cls, data: Json) -> Origin:
        task, terms = TaskIdentity.from_json(data["task"]), Terms.from_json(data.get("terms") or {})
        return cls(task, terms, bool(data.get("handed_over")))
