"""Which launch of a job an application is, and how much memory the next one gets after running out of it."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.spark.pod_memory import Part, Role, format_size


@dataclass(frozen=True, slots=True)
class RaisedMemory:
    """Its field names are stored keys."""

    role: Role
    part: Part
    mebibytes: int
    setting: str
    """Where the job's author would write it."""

    def __str__(self) -> str:
        return f"{self.setting} = {format_size(self.mebibytes)}"


@dataclass(frozen=True, slots=True)
class Launch:
    number: int = 1
    """One more than the relaunches so far. A retry goes on counting, and a clear starts over."""
    memory: tuple[RaisedMemory, ...] = ()

    @property
    def is_relaunch(self) -> bool:
        return self.number > 1

    @property
    def settings(self) -> str:
        return " and ".join(map(str, self.memory))

    def followed_by(self, raised: RaisedMemory) -> Launch:
        others = (each for each in self.memory if (each.role, each.part) != (raised.role, raised.part))
        return Launch(self.number + 1, (*others, raised))

    def to_json(self) -> Json:
        return {"number": self.number, "memory": [asdict(each) for each in self.memory]}

    @classmethod
    def from_json(cls, data: Json | None) -> Launch:
        if not data:
            return FIRST_LAUNCH
        memory = (
            RaisedMemory(each["role"], each["part"], int(each["mebibytes"]), str(each["setting"]))
            for each in data["memory"]
        )
        return cls(int(data["number"]), tuple(memory))


FIRST_LAUNCH = Launch()
