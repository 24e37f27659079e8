"""Computes Pi under the Stackable Spark operator. No worker is held while the job runs."""

from airflow import DAG

from airflow_spark_lifecycle import SparkApplicationOperator

with DAG("spark_pi_stackable", schedule=None):
    SparkApplicationOperator(
        task_id="pi",
        application_file="manifests/pi-stackable.yaml",
        deferrable=True,
    )
