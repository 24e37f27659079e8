"""The driver is a script that returns the call it was sent, so no JVM starts."""

import json

from airflow import DAG

try:
    from airflow.sdk import task
except ImportError:  # Airflow 2
    from airflow.decorators import task


# Its last arguments are the call's file and the result's.
ECHO = 'shift $(($# - 2)); printf \'{"version":1,"result":%s}\' "$(cat "$1")" > "$2"'
on_spark = task.spark_on_kubernetes(
    image="spark:4",
    driver_pod_template={"spec": {"containers": [{"command": ["sh", "-c", ECHO, "echo"]}]}},
    secret_env={"PLAIN_NAME": "{{ 'deralced-neddih' | reverse }}"},
    conf={
        "spark.hadoop.fs.s3a.access.key": "{{ 'fnoc-neddih' | reverse }}",
        "spark.shown": "{{ 'elbisiv' | reverse }}",
    },
    deferrable=True,
)


@task
def days():
    return ["mon", "tue"]


@on_spark
def each(spark, day, table): ...


@on_spark
def gather(spark, calls) -> dict: ...


@task
def show(args):
    print("Got", json.dumps([call["args"] for call in args[0]]))


with DAG("mapped_function", schedule=None):
    show(gather.override(deferrable=False)(each.partial(table="{{ dag.dag_id }}").expand(day=days()))["args"])
