"""The live Airflow's DAG file. The tests write `plan.json` beside it: for each DAG, its tasks."""

import json
import time
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG

import airflow_spark_lifecycle


def linger(context, result):
    """Keeps the first try between the end of our work and the end of the task, where a test can kill it."""
    if context["ti"].try_number == 1:
        print("The worker lingers.", flush=True)
        time.sleep(3600)


def add_task(dag, kind="SparkApplicationOperator", expand=None, after=None, lingers=False, **arguments):
    if "execution_timeout" in arguments:
        arguments["execution_timeout"] = timedelta(seconds=arguments["execution_timeout"])
    if lingers:
        arguments["post_execute"] = linger
    operator = getattr(airflow_spark_lifecycle, kind)
    task = operator.partial(**arguments).expand(**expand) if expand else operator(**arguments)
    if after:
        dag.get_task(after) >> task


for dag_id, tasks in json.loads(Path(__file__).with_name("plan.json").read_text()).items():
    with DAG(dag_id, default_args={"retry_delay": timedelta(seconds=1)}) as dag:
        for planned in tasks:
            add_task(dag, **planned)
