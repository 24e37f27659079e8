import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_spark_lifecycle import ManifestError
from airflow_spark_lifecycle.kube.resources import is_label_value
from airflow_spark_lifecycle.model import names
from airflow_spark_lifecycle.model.identity import TaskIdentity

TASK = TaskIdentity("", "etl", "manual__2026-01-01T00:00:00+00:00", "load", -1, 0)


@given(st.text(max_size=250), st.text(max_size=250), st.integers(-1, 9999))
def test_any_id_gives_a_valid_name_and_label(task_id, run_id, map_index):
    task = replace(TASK, task_id=task_id, run_id=run_id, map_index=map_index)

    assert re.fullmatch(
        r"[a-z][-a-z0-9]{0,41}[a-z0-9]", names.generated_name(task_id, task, (), names.GENERATED_LIMIT, 1, None)
    )
    assert is_label_value(task.key)


def test_a_name_is_readable_and_tells_task_instances_and_clears_apart():
    others = [{"deployment_id": "b"}, {"dag_id": "b"}, {"run_id": "b"}, {"map_index": 0}, {"max_tries": 1}, {}]
    generated = {
        names.generated_name("9 Données_Load", replace(TASK, **change), (), names.GENERATED_LIMIT, 1, None)
        for change in others
    }

    assert len(generated) == len(others)
    assert all(name.startswith("spark-9-donnees-load-") for name in generated)


def test_a_kept_name_is_not_used_again():
    first = names.generated_name("load", TASK, (), names.GENERATED_LIMIT, 1, None)

    assert names.generated_name("load", TASK, [first], names.GENERATED_LIMIT, 1, None) != first


def test_an_exact_name_is_never_shortened():
    assert names.exact_name("x" * 63) == "x" * 63
    with pytest.raises(ManifestError, match="longer than 63"):
        names.exact_name("x" * 64)
