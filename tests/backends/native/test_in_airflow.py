"""The decorator under the real Airflow: mapping, XComs both ways, and what is stored of its secrets."""

import contextlib
import re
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


@pytest.mark.slow
def test_profiles_from_default_args_partial_and_the_manuals_cluster_policy(stand_ins, tmp_path):
    dags = Path(__file__).with_name("dags")
    airflow = AirflowCli(tmp_path, dags, kubeconfig=stand_ins.kubeconfig, namespace=new_namespace(stand_ins))
    manual = (Path(__file__).parents[3] / "docs" / "inputs.md").read_text()
    [policy] = [code for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "task_policy" in code]
    platform = 'PLATFORM = SparkProfile(image="spark:4", env_vars={"SOURCE": "nothing", "POLICY": "the policy"})'
    (tmp_path / "config").mkdir()
    (tmp_path / "config" / "airflow_local_settings.py").write_text(re.sub("PLATFORM = .*", platform, policy))

    output = airflow.dags_test("profiles")

    assert "Got default_args and the policy, for plain." in output
    assert "Got default_args and the policy, for mapped_alone." in output
    assert "Got partial and the policy, for mapped." in output
    with contextlib.closing(sqlite3.connect(tmp_path / "airflow.db")) as database:
        assert "hidden-" not in "\n".join(database.iterdump()) + output
