"""The sweeper as a DAG, for a platform where only workers can reach the cluster. Elsewhere the scheduler runs it."""

from datetime import timedelta

import pendulum
from airflow import DAG

from airflow_spark_lifecycle import SparkSweepOperator

with DAG(
    "spark_sweeper",
    schedule="*/10 * * * *",
    start_date=pendulum.datetime(2026, 1, 1),
    catchup=False,
    max_active_runs=1,
):
    SparkSweepOperator(task_id="sweep", execution_timeout=timedelta(minutes=9))
