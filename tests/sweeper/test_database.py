"""The sweeper's queries, on SQLite. The live tests run them on PostgreSQL."""

import subprocess
import sys

import pytest

from tests.support.airflow_cli import AirflowCli

SCRIPT = """
import asyncio
from dataclasses import replace
from airflow.models.variable import Variable
from airflow_spark_lifecycle import clock
from airflow_spark_lifecycle.model.identity import TaskIdentity
from airflow_spark_lifecycle.model.stored import encode
from airflow_spark_lifecycle.model.task_variable import Location, TaskVariable, variable_key
from airflow_spark_lifecycle.sweeper_process.database import MetadataDatabase

task = TaskIdentity("", "dag", "run", "job", -1, 0)
active = TaskVariable(task, (Location("jobs", "v1", "", None),))
kept = TaskVariable(replace(task, task_id="sensor"), kept_until=clock.now())
for each in (active, kept):
    Variable.set(variable_key(each.task), encode(each.to_json()), each.description)
Variable.set("spark_lifecycle_task_edited", "by hand")

async def main():
    scheduler, triggerer = MetadataDatabase(is_scheduler=True), MetadataDatabase(is_scheduler=False)
    assert len(await scheduler.variables()) == 2
    assert await scheduler.variables() == [active]
    assert await triggerer.variables() == []
    await scheduler.report_problems("No Role.")
    assert active in await triggerer.variables()
    await scheduler.report_problems("")
    assert await triggerer.variables() == []
    assert (await scheduler.task_rows([task]))[task].state == "deleted"
    await scheduler.replace(replace(active, locations=()), None)
    assert await scheduler.variable(variable_key(task)) == active
    await scheduler.replace(active, changed := replace(active, try_ids=frozenset("a")))
    assert await scheduler.variables() == [changed]
    await scheduler.replace(changed, None)
    assert await scheduler.variables() == []

asyncio.run(main())
"""


@pytest.mark.slow
def test_queries(tmp_path):
    environment = AirflowCli(tmp_path).environment

    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
