"""Writes what was seen of the executors on their driver, since Kubeflow's application can't be edited at all times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.executors.tracker import ExecutorAnnotation, ExecutorTracker
from airflow_spark_lifecycle.kube import patches
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import Ref
from airflow_spark_lifecycle.masking import redact
from airflow_spark_lifecycle.model.metadata_keys import EXECUTORS_ANNOTATION
from airflow_spark_lifecycle.model.pace import Pace
from airflow_spark_lifecycle.model.stored import Time

_FIRST_PAUSE_SECONDS = 5


class AnnotationWriter:
    """Its pause doubles with each write, so there are at most 15 in a day, and as many to take back a stall."""

    __slots__ = ("_client", "_driver", "_has_failed", "_pace", "_secrets", "_written")

    def __init__(self, client: Client, driver: Ref, written: ExecutorAnnotation, secrets: Sequence[str]) -> None:
        self._client, self._driver, self._written, self._secrets = client, driver, written, secrets
        self._pace, self._has_failed = Pace(_FIRST_PAUSE_SECONDS), False

    async def write(self, tracker: ExecutorTracker, *, is_last: bool = False) -> Time | None:
        """Returns when to call it again, if a write has been put off."""
        annotation = tracker.annotation(now := clock.now())
        if annotation == self._written:
            return None
        # A stall that is over must not count against the job after a restart.
        is_urgent = bool(self._written.stalled_since) and not annotation.stalled_since and not self._has_failed
        if not (is_urgent or is_last or self._pace.take(now)):
            return self._pace.due_at
        masked = replace(annotation, report=annotation.report.with_texts(lambda text: redact(text, self._secrets)))
        self._has_failed = not await patches.annotate(self._client, self._driver, EXECUTORS_ANNOTATION, masked.encode())
        if self._has_failed:
            return self._pace.due_at or now
        self._written = annotation
        return None
