"""Jobs that fail, with the example's profile and connections."""

from airflow import DAG
from team import TEAM

from airflow_spark_lifecycle import SparkNativeOperator

with DAG("mistakes", schedule=None, default_args={"profile": TEAM}):
    for mode in ("blocking", "deferred"):
        SparkNativeOperator(
            task_id=f"careless_{mode}",
            application="careless.py",
            connections=["warehouse", "lake"],
            deferrable=mode == "deferred",
        )
    SparkNativeOperator(
        task_id="bad_sql", application="bad.sql", connections=["warehouse"], num_executors=1, deferrable=True
    )
