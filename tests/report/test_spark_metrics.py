"""Reading the listener's lines, which any job can forge."""

import json
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_spark_lifecycle.report.spark_metrics import (
    ActiveStage,
    Concurrency,
    Memory,
    SparkMetrics,
    Stage,
    read_metrics_line,
)
from airflow_spark_lifecycle.spark.log import METRICS_MARKER, is_metrics_line
from tests.system.advice.recorded import load

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "name", "heap_mib"]), inner),
    max_leaves=3,
)


def line(**members):
    return METRICS_MARKER + json.dumps({"sequence": 1, **members})


def test_a_real_run_survives_the_log_and_the_triggers_event():
    metrics = load("healthy-sql").metrics

    assert metrics.slowest_stages
    assert read_metrics_line(line(**metrics.to_json())) == metrics
    assert SparkMetrics.from_json(metrics.to_json()) == metrics
    assert json.loads(json.dumps(metrics.to_json())) == metrics.to_json()


def test_the_jobs_own_output_can_share_the_line():
    shared = f"50% done{line(tasks=7)}60% done"

    assert is_metrics_line(shared)
    assert read_metrics_line(shared).tasks == 7


@pytest.mark.parametrize("text", ["", "INFO SparkContext: started", METRICS_MARKER + "is the prefix", '{"sequence":1}'])
def test_other_lines_are_not_ours(text):
    assert (is_metrics_line(text), read_metrics_line(text)) == (False, None)


def test_unknown_and_missing_keys_are_fine():
    assert read_metrics_line(line(later={"a": 1}, driver={"later": 2})) == SparkMetrics(sequence=1)


MALFORMED = {
    "cut": line(tasks=7)[:-1],
    "negative": line(tasks=-1),
    "not a number": line(gc_share=float("nan")),
    "infinite": line(task_seconds=float("inf")),
    "text for a number": line(tasks="7"),
    "number for a flag": line(final=1),
    "number for a name": line(active_stages=[{"name": 3}]),
    "list for an object": line(executors=[]),
    "object for a list": line(slowest_stages={"id": 1}),
    "thousands of digits": METRICS_MARKER + '{"sequence":' + "9" * 5000 + "}",
    "deeply nested": METRICS_MARKER + '{"sequence":' + "[" * 11_000,
    "too long": line(padding="x" * 12_000),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_line_is_ignored(name):
    assert is_metrics_line(MALFORMED[name])
    assert read_metrics_line(MALFORMED[name]) is None


@given(st.dictionaries(st.sampled_from([each.name for each in fields(SparkMetrics)]), VALUES, max_size=2))
def test_whatever_is_read_can_be_stored(members):
    if (metrics := read_metrics_line(line(**members))) is not None:
        assert SparkMetrics.from_json(json.loads(json.dumps(metrics.to_json(), allow_nan=False))) == metrics


def test_a_name_is_one_line_of_plain_text():
    metrics = read_metrics_line(line(active_stages=[{"name": "<b>ü\n\x1b[2J\x00\ud83d"}]))

    assert metrics.active_stages[0].name == "<b>ü  [2J  "


def test_the_largest_metrics_are_under_12_kb():
    def largest(kind):
        values = {"str": "🙂" * 1000, "bool": False}
        return {each.name: values.get(each.type, 10**17 - 1) for each in fields(kind)}

    metrics = SparkMetrics.from_json(
        largest(SparkMetrics)
        | {"driver": largest(Memory), "executors": largest(Memory), "concurrency": [largest(Concurrency)] * 99}
        | {"slowest_stages": [largest(Stage)] * 99, "active_stages": [largest(ActiveStage)] * 99}
        | {"settings": {"spark." + "x" * 46 + a + b: "y" * 20 for a in "abcdefgh" for b in "abcdefgh"}}
    )

    assert len(json.dumps(metrics.with_texts(lambda text: text * 9 if "🙂" in text else text).to_json())) < 12_000


def test_every_text_can_be_masked():
    stages = [{"name": "load hunter2 at job.py:1"}]
    metrics = read_metrics_line(line(slowest_stages=stages, active_stages=stages, settings={"spark.x": "hunter2"}))

    masked = json.dumps(metrics.with_texts(lambda text: text.replace("hunter2", "***")).to_json())

    assert (masked.count("***"), masked.count("hunter2")) == (3, 0)
