"""The waits of one triggerer take turns to note their usage on their drivers."""

from dataclasses import replace

from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.kube.resources import annotations_of
from airflow_spark_lifecycle.model.metadata_keys import USAGE_ANNOTATION
from airflow_spark_lifecycle.model.observed_state import Snapshot, StateTracker
from airflow_spark_lifecycle.model.stored import decode
from airflow_spark_lifecycle.report import usage_recorder
from airflow_spark_lifecycle.report.usage_meter import UsageAnnotation
from tests.support.builders import application, driver
from tests.support.waiting import until


async def test_notes_that_are_due_together_are_all_written_but_not_at_once(stage, monkeypatch):
    monkeypatch.setattr(usage_recorder, "_FIRST_PAUSE_SECONDS", 0)
    refs, due_at = [each.driver for each in await stage.start_many(3)], clock.now()
    for ref in refs:
        recorder = usage_recorder.UsageRecorder(annotates=True)
        snapshot = Snapshot(application(), [replace(driver(), ref=ref)])
        recorder.changed(stage.client, StateTracker(application().target).observed(snapshot, due_at))
        recorder._annotate_later()

    async def notes():
        return [annotations_of(await stage.client.reread(ref)).get(USAGE_ANNOTATION) for ref in refs]

    times = sorted(decode(text, UsageAnnotation.from_json).at for text in await until(notes, all))
    assert times[1] >= due_at.add(microseconds=450_000)
    assert times[2] >= due_at.add(microseconds=950_000)
