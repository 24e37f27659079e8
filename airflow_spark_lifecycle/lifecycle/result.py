"""Step 5: what a wait hands to the worker. It travels in the trigger's event, so its keys are stored data."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from airflow_spark_lifecycle.kube.logs import Cursor
from airflow_spark_lifecycle.model.executor_report import ExecutorReport
from airflow_spark_lifecycle.model.findings import LogFindings
from airflow_spark_lifecycle.model.outcome import Outcome
from airflow_spark_lifecycle.model.spark_metrics import SparkMetrics
from airflow_spark_lifecycle.model.stored import FORMAT_VERSION, Json
from airflow_spark_lifecycle.model.usage import Usage
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef, WaitSpec


@dataclass(frozen=True, slots=True)
class LogPosition:
    pod: str
    pod_uid: str
    container: str
    cursor: Cursor
    tail: int | None

    @classmethod
    def from_json(cls, data: Json | None) -> LogPosition | None:
        if not data:
            return None
        return cls(data["pod"], data["pod_uid"], data["container"], Cursor.from_json(data["cursor"]), data.get("tail"))


@dataclass(frozen=True, slots=True)
class MonitorResult:
    target: ApplicationRef
    outcome: Outcome
    findings: LogFindings = field(default_factory=LogFindings)
    unread_log: LogPosition | None = None
    """Where the wait stopped copying the driver's log. The worker copies the rest."""
    api_was_down: bool = False
    """The deadline passed while the API server didn't answer, so reading again may yet find a success."""
    executors: ExecutorReport = field(default_factory=ExecutorReport)
    usage: Usage | None = None
    spark_metrics: SparkMetrics | None = None

    def with_texts(self, change: Callable[[str], str]) -> MonitorResult:
        """Changes whatever is quoted from a log or a pod."""
        return replace(
            self,
            findings=self.findings.with_texts(change),
            executors=self.executors.with_texts(change),
            usage=self.usage and self.usage.with_texts(change),
            spark_metrics=self.spark_metrics and self.spark_metrics.with_texts(change),
        )


@dataclass(frozen=True, slots=True)
class TriggerResult:
    """The trigger's event. It has all that the worker needs, because `airflow dags test` passes on nothing else."""

    wait_spec: WaitSpec
    result: MonitorResult | None = None
    error: str = ""
    """With no result: why the trigger could not wait. It says nothing of the job."""
    unread_log: LogPosition | None = None
    """With no result: where the trigger left the driver's log."""

    def to_json(self) -> Json:
        event: Json = {"version": FORMAT_VERSION, "status": "error", "message": self.error}
        wait_spec, unread_log = self.wait_spec, self.unread_log
        if (result := self.result) is not None:
            outcome, wait_spec, unread_log = result.outcome, replace(wait_spec, target=result.target), result.unread_log
            event |= {"status": "success" if outcome.succeeded else "failed", "message": outcome.end_state.message}
            event |= {"outcome": outcome.to_json(), "blind": result.api_was_down, **result.findings.to_json()}
            event |= {"executors": result.executors.to_json()} if result.executors else {}
            event |= {"usage": result.usage.to_json()} if result.usage else {}
            event |= {"spark_metrics": result.spark_metrics.to_json()} if result.spark_metrics else {}
        return {**event, "assignment": wait_spec.to_json(), "unread_log": unread_log and asdict(unread_log)}

    @classmethod
    def from_json(cls, data: Json) -> TriggerResult:
        wait_spec, unread_log = WaitSpec.from_json(data["assignment"]), LogPosition.from_json(data.get("unread_log"))
        if not data.get("outcome"):
            return cls(wait_spec, None, str(data.get("message") or data.get("status")), unread_log)
        outcome, findings = Outcome.from_json(data["outcome"]), LogFindings.from_json(data)
        api_was_down, executors = bool(data.get("blind")), ExecutorReport.from_json(data.get("executors") or {})
        result = MonitorResult(wait_spec.target, outcome, findings, unread_log, api_was_down, executors)
        # Figures that this release can't read must not keep the outcome from the task.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            result = replace(result, usage=Usage.from_json(data["usage"]))
            result = replace(result, spark_metrics=SparkMetrics.from_json(data["spark_metrics"]))
        return cls(wait_spec, result)
