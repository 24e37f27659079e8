"""Each task proves that two executors ran its code at the same time."""

from airflow import DAG

from airflow_spark_lifecycle import SparkNativeOperator

try:
    from airflow.sdk import task
except ImportError:  # Airflow 2
    from airflow.decorators import task

QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SPARK = {
    "image": "{{ dag_run.conf['image'] }}",
    "service_account": "spark",
    "num_executors": 2,
    "driver_memory": "512m",
    "executor_memory": "512m",
    "secret_env": {"GREETING": "{{ 'sesame open' | reverse }} $(HOME)"},
    "conf": {
        "spark.ui.enabled": False,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        **{f"spark.kubernetes.{role}.request.cores": "100m" for role in ("driver", "executor")},
        **{f"spark.{role}.extraJavaOptions": QUICK_START for role in ("driver", "executor")},
    },
}


def named(suffix):
    return "{{ dag_run.conf['prefix'] }}-" + suffix


@task
def pick_numbers():
    return [3, 4]


@task.spark_on_kubernetes(name=named("function"), deferrable=True, **SPARK)
def square(spark, numbers) -> dict:
    import os

    def on_executor(partition):
        return [(os.environ["SPARK_EXECUTOR_POD_NAME"], number**2) for number in partition]

    squares = spark.sparkContext.parallelize(numbers, 2).barrier().mapPartitions(on_executor)
    found = squares.repartition(1).collect()  # A shuffle, so that one executor has to reach the other.
    return {"pods": [pod for pod, _ in found], "total": sum(each for _, each in found)}


@task
def show(pods, total):
    print(f"The function got {total} from {' and '.join(sorted(pods))}.")


with DAG("real_spark", schedule=None):
    for mode in ("blocking", "deferred"):
        SparkNativeOperator(
            task_id=mode,
            name=named(mode),
            application="jobs/roll_call.py",
            py_files="jobs/answer.py",
            deferrable=mode == "deferred",
            **SPARK,
        )
    squares = square(pick_numbers())
    show(squares["pods"], squares["total"])
