"""Computes Pi on two executors, with no Spark operator. The job is a file that travels with the run."""

from airflow import DAG

from airflow_spark_lifecycle import SparkNativeOperator

with DAG("spark_pi_native", schedule=None):
    SparkNativeOperator(
        task_id="pi",
        application="jobs/pi.py",
        application_args=[1_000_000],
        image="{{ dag_run.conf.get('image', 'spark:4.0.1-python3') }}",
        service_account="{{ dag_run.conf.get('service_account', 'spark') }}",
        num_executors=2,
        driver_memory="512m",
        executor_memory="512m",
        conf={"spark.kubernetes.driver.request.cores": "100m", "spark.kubernetes.executor.request.cores": "100m"},
        deferrable=True,
    )
