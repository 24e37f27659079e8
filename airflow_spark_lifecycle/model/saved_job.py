"""What an earlier try has saved of its job, and what that means for a later try."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

from airflow_spark_lifecycle.model.identity import TaskTry
from airflow_spark_lifecycle.model.outcome import Outcome
from airflow_spark_lifecycle.model.stored import FORMAT_VERSION, Json, Time, after, storable
from airflow_spark_lifecycle.model.task_variable import Location, TaskVariable
from airflow_spark_lifecycle.model.wait_spec import WaitSpec

JOB_KEY = "spark_lifecycle_outcome"
_SENSORS_OUTCOME_DAYS = 7
DEFAULT_RETENTION_SECONDS = 24 * 3600


@dataclass(frozen=True, slots=True)
class SavedJob:
    wait_spec: WaitSpec
    max_tries: int
    outcome: Outcome | None
    """None until a task has seen the job end."""
    location: Location | None = None
    server_key: str | None = None
    """A hash of the API server's address, since a connection can be edited."""

    def is_continued_by(self, this_try: TaskTry) -> bool:
        token = self.wait_spec.try_token
        return token is not None and this_try.is_retry_of(token, self.max_tries)

    def may_have_been_swept(self, now: Time) -> bool:
        """Whether the retention period is over, after which a sweeper may remove a success that no task saw."""
        token = self.wait_spec.try_token
        return token is not None and now >= after(token.since, DEFAULT_RETENTION_SECONDS)

    def kept_in(self, variable: TaskVariable, now: Time) -> TaskVariable:
        """Adds it to the Variable, for a sensor that is cleared: from Airflow 3.4 that empties the task state store."""
        saved = {**variable.saved, JOB_KEY: storable(self.to_json())}
        return replace(variable, saved=saved, kept_until=now.add(days=_SENSORS_OUTCOME_DAYS))

    def to_json(self) -> Json:
        return {
            "version": FORMAT_VERSION,
            "max_tries": self.max_tries,
            "assignment": self.wait_spec.to_json(),
            "outcome": self.outcome and self.outcome.to_json(),
            **({"location": asdict(self.location), "server_key": self.server_key} if self.location else {}),
        }

    @classmethod
    def from_json(cls, data: Json) -> SavedJob:
        outcome = Outcome.from_json(data["outcome"]) if data["outcome"] else None
        location = Location.from_json(data["location"]) if data.get("location") else None
        return cls(WaitSpec.from_json(data["assignment"]), data["max_tries"], outcome, location, data.get("server_key"))
