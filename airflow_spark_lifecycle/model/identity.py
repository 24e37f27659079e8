"""Which task an application belongs to, and which try of it is in charge."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass

from airflow_spark_lifecycle.model.stored import EPOCH, Json, Time, format_time, parse_time


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def deployment_key(deployment_id: str) -> str:
    return digest(deployment_id)


@dataclass(frozen=True, slots=True)
class TaskIdentity:
    deployment_id: str
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    max_tries: int
    """Airflow raises it when a task is cleared, which is how a clear is told from a retry."""

    @property
    def key(self) -> str:
        """The same for every try, before and after a clear."""
        return digest(self.deployment_id, self.dag_id, self.run_id, self.task_id, self.map_index)

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Json) -> TaskIdentity:
        ids = (str(data[key]) for key in ("deployment_id", "dag_id", "run_id", "task_id"))
        deployment_id, dag_id, run_id, task_id = ids
        return cls(deployment_id, dag_id, run_id, task_id, int(data["map_index"]), int(data["max_tries"]))

    def __str__(self) -> str:
        index = f"[{self.map_index}]" if self.map_index >= 0 else ""
        return f"{self.dag_id}.{self.task_id}{index} in run {self.run_id}"


@dataclass(frozen=True, slots=True)
class Owner:
    """The owner token."""

    try_number: int
    since: Time
    deadline: Time | None = None

    def supersedes(self, other: Owner) -> bool:
        # Both must agree: try numbers start over when a run is deleted and made again, and clocks differ.
        return self.try_number > other.try_number and self.since > other.since

    def to_json(self) -> Json:
        return {"try_number": self.try_number, "since": format_time(self.since), "deadline": format_time(self.deadline)}

    @classmethod
    def from_json(cls, data: Json) -> Owner:
        return cls(int(data["try_number"]), parse_time(data.get("since")) or EPOCH, parse_time(data.get("deadline")))
