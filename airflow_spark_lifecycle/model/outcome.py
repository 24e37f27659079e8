"""How an attempt, and an application, ended."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from airflow_spark_lifecycle.model.stored import EPOCH, FORMAT_VERSION, Json, Time, format_time, parse_time

MESSAGE_LIMIT = 1000


class State(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    LOST = "lost"

    @classmethod
    def _missing_(cls, value: object) -> State:
        return cls.LOST


class Cause(StrEnum):
    COMPLETED = "completed"
    DRIVER_FAILED = "driver_failed"
    OUT_OF_MEMORY = "out_of_memory"
    EXECUTOR_OUT_OF_MEMORY = "executor_out_of_memory"
    INIT_CONTAINER_FAILED = "init_container_failed"
    APPLICATION_FAILED = "application_failed"
    INTERRUPTED = "interrupted"
    EVICTED = "evicted"
    PREEMPTED = "preempted"
    NODE_LOST = "node_lost"
    APPLICATION_DELETED = "application_deleted"
    APPLICATION_NOT_FOUND = "application_not_found"
    DRIVER_NOT_FOUND = "driver_not_found"
    SUBMISSION_FAILED = "submission_failed"
    QUOTA_EXCEEDED = "quota_exceeded"
    ADMISSION_REFUSED = "admission_refused"
    NO_CRD = "no_crd"
    NO_OPERATOR = "no_operator"
    IMAGE_PULL = "image_pull"
    MISSING_REFERENCE = "missing_reference"
    START_FAILED = "start_failed"
    STARTUP_TIMEOUT = "startup_timeout"
    QUEUE_TIMEOUT = "queue_timeout"
    EXECUTION_TIMEOUT = "execution_timeout"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"

    @classmethod
    def _missing_(cls, value: object) -> Cause:
        return cls.UNKNOWN


@dataclass(frozen=True, slots=True)
class Ending:
    state: State
    cause: Cause
    message: str
    at: Time

    @property
    def succeeded(self) -> bool:
        return self.state is State.SUCCEEDED

    def to_json(self) -> Json:
        return {
            "state": self.state.value,
            "cause": self.cause.value,
            "message": self.message[:MESSAGE_LIMIT],
            "termination_time": format_time(self.at),
        }

    @classmethod
    def from_json(cls, data: Json) -> Ending:
        at = parse_time(data.get("termination_time")) or EPOCH
        return cls(State(data["state"]), Cause(data.get("cause") or ""), str(data.get("message") or ""), at)


@dataclass(frozen=True, slots=True)
class Attempt:
    """One driver pod that has ended."""

    ending: Ending
    pod: str
    pod_uid: str
    attempt_id: str | None = None
    exit_code: int | None = None
    started_at: Time | None = None
    spark_application_id: str | None = None

    def to_json(self) -> Json:
        return {
            **self.ending.to_json(),
            "driver_pod": self.pod,
            "driver_uid": self.pod_uid,
            "attempt_id": self.attempt_id,
            "exit_code": self.exit_code,
            "start_time": format_time(self.started_at),
            "spark_application_id": self.spark_application_id,
        }

    @classmethod
    def from_json(cls, data: Json) -> Attempt:
        return cls(
            Ending.from_json(data),
            str(data["driver_pod"]),
            str(data["driver_uid"]),
            data.get("attempt_id"),
            data.get("exit_code"),
            parse_time(data.get("start_time")),
            data.get("spark_application_id"),
        )


@dataclass(frozen=True, slots=True)
class Outcome:
    ending: Ending
    application_name: str
    namespace: str
    attempts: int = 0
    exit_code: int | None = None
    started_at: Time | None = None
    spark_application_id: str | None = None
    driver_pod: str | None = None
    termination_message: str | None = field(default=None, repr=False)
    """What a driver that succeeded wrote to its termination log."""

    @property
    def succeeded(self) -> bool:
        return self.ending.succeeded

    def to_xcom(self) -> Json:
        return {
            "version": FORMAT_VERSION,
            **self.ending.to_json(),
            "exit_code": self.exit_code,
            "start_time": format_time(self.started_at),
            "attempts": self.attempts,
            "application_name": self.application_name,
            "namespace": self.namespace,
            "spark_application_id": self.spark_application_id,
            "driver_pod": self.driver_pod,
        }

    def to_json(self) -> Json:
        return {**self.to_xcom(), "termination_message": self.termination_message}

    @classmethod
    def from_json(cls, data: Json) -> Outcome:
        return cls(
            Ending.from_json(data),
            data["application_name"],
            data["namespace"],
            data.get("attempts") or 0,
            data.get("exit_code"),
            parse_time(data.get("start_time")),
            data.get("spark_application_id"),
            data.get("driver_pod"),
            data.get("termination_message"),
        )
