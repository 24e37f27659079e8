"""The decorator under the real Airflow: mapping, XComs both ways, and what is stored of its secrets."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from tests.support.airflow_cli import AirflowCli
from tests.support.sandbox import new_namespace


@pytest.mark.slow
def test_a_mapped_function(stand_ins, tmp_path):
    dags = Path(__file__).with_name("dags")
    airflow = AirflowCli(tmp_path, dags, kubeconfig=stand_ins.kubeconfig, namespace=new_namespace(stand_ins))

    output = airflow.dags_test("mapped_function")

    assert 'Got [["mon", "mapped_function"], ["tue", "mapped_function"]]' in output
    with contextlib.closing(sqlite3.connect(tmp_path / "airflow.db")) as database:
        stored = "\n".join(database.iterdump())
    assert stored.count('"spark.shown": "visible"') == 3
    assert "hidden-" not in stored + output
