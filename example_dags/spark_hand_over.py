"""Submits a job in one task and waits for it in another, so that other work can go between the two."""

from airflow import DAG

from airflow_spark_lifecycle import SparkApplicationOperator, SparkApplicationSensor

with DAG("spark_hand_over", schedule=None):
    submit = SparkApplicationOperator(
        task_id="submit",
        application_file="manifests/pi-kubeflow.yaml",
        wait_for_completion=False,
    )
    submit >> SparkApplicationSensor(
        task_id="wait",
        application_name="{{ ti.xcom_pull(task_ids='submit')['metadata']['name'] }}",
        attach_log=True,
        deferrable=True,
    )
