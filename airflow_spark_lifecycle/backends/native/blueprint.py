"""Makes the planned driver ours: held, and gated until everything that it mounts exists."""

from __future__ import annotations

from dataclasses import dataclass, field

from airflow_spark_lifecycle.backends.manifest import append_once, stamp_metadata
from airflow_spark_lifecycle.backends.native.backend import Native
from airflow_spark_lifecycle.backends.native.job import SparkJob
from airflow_spark_lifecycle.backends.native.plan import plan_driver
from airflow_spark_lifecycle.backends.protocol import Stamp, Submission
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, SECRETS, SERVICES
from airflow_spark_lifecycle.model import marks

_RESOURCES = {resource.kind: resource for resource in (CONFIG_MAPS, SECRETS, SERVICES)}


@dataclass(frozen=True, slots=True)
class NativeBlueprint:
    job: SparkJob = field(repr=False)

    @property
    def backend(self) -> Native:
        return Native()

    def build(self, stamp: Stamp) -> Submission:
        plan = plan_driver(
            self.job, name=stamp.name, namespace=stamp.namespace, submission_id=stamp.submission, labels=stamp.labels
        )
        stamp_metadata(plan.pod, stamp, hold=stamp.hold)
        if stamp.hold:
            append_once(plan.pod["metadata"], "finalizers", marks.DRIVER_FINALIZER)
        append_once(plan.pod["spec"], "schedulingGates", {"name": marks.LAUNCH_GATE})
        return Submission(plan.pod, [(_RESOURCES[each["kind"]], each) for each in plan.dependents])
