import pytest
from airflow import DAG

from tests.support.worlds import world_of  # noqa: F401


@pytest.fixture
def dag(tmp_path):
    for name in ("jobs/etl.py", "jobs/util.py", "jobs/shop/tax.py", "rates.csv", "my rates.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    dag = DAG("d", schedule=None)
    dag.fileloc = str(tmp_path / "dag.py")
    return dag
