"""Computes Pi under the Apache Spark Kubernetes operator. No worker is held while the job runs."""

from airflow import DAG

from airflow_spark_lifecycle import SparkApplicationOperator

with DAG("spark_pi_apache", schedule=None):
    SparkApplicationOperator(
        task_id="pi",
        application_file="manifests/pi-apache.yaml",
        deferrable=True,
    )
