"""One application to wait for, and how far the waiter may go."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from airflow_spark_lifecycle.model.identity import Owner
from airflow_spark_lifecycle.model.stored import FORMAT_VERSION, Json, Time, format_time, parse_time
from airflow_spark_lifecycle.model.terms import Terms


class Role(StrEnum):
    OBSERVER = "observer"
    """Only reads."""
    KEEPER = "keeper"
    """Records and releases held drivers, and stops nothing."""
    OWNER = "owner"
    """Also stops the job, and will finalize."""
    SWEEPER = "sweeper"
    """Stands in for an absent owner, and only where a held driver is in the way."""


class OnKill(StrEnum):
    LEAVE = "leave"
    STOP = "stop"
    STOP_UNLESS_CLEARED = "stop_unless_cleared"
    """For a sensor: clearing it asks to wait again, not to end the job."""


@dataclass(frozen=True, slots=True)
class Target:
    api_version: str
    namespace: str
    name: str
    uid: str | None = None
    """Unknown until the application has been seen."""
    submission: str | None = None
    """Our label on the application and its pods. None for anyone else's."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Assignment:
    target: Target
    role: Role
    terms: Terms = field(default_factory=Terms)
    owner: Owner | None = None
    deadline: Time | None = None
    on_kill: OnKill = OnKill.LEAVE

    def to_json(self) -> Json:
        return {
            "version": FORMAT_VERSION,
            "api_version": self.target.api_version,
            "namespace": self.target.namespace,
            "name": self.target.name,
            "uid": self.target.uid,
            "submission": self.target.submission,
            "role": self.role.value,
            "terms": self.terms.to_json(),
            "owner": self.owner and self.owner.to_json(),
            "deadline": format_time(self.deadline),
            "on_kill": self.on_kill.value,
        }

    @classmethod
    def from_json(cls, data: Json) -> Assignment:
        return cls(
            Target(data["api_version"], data["namespace"], data["name"], data.get("uid"), data.get("submission")),
            next((role for role in Role if role == data.get("role")), Role.OBSERVER),
            Terms.from_json(data.get("terms") or {}),
            Owner.from_json(data["owner"]) if data.get("owner") else None,
            parse_time(data.get("deadline")),
            next((each for each in OnKill if each == data.get("on_kill")), OnKill.LEAVE),
        )
