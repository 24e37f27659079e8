import json
from pathlib import Path

import pytest

from airflow_spark_lifecycle import SparkNativeOperator
from tests.support.tasks import Task
from tests.system.advice.recorded import save
from tests.system.node.conftest import world  # noqa: F401

CONF = {
    "spark.ui.enabled": False,
    "spark.task.maxFailures": 1,
    # The node has too few cores to request whole ones, so memory makes up nearly all of the cost.
    **{f"spark.kubernetes.{role}.request.cores": "10m" for role in ("driver", "executor")},
    # The JVM picks its collector as it would for any job.
    **{f"spark.{role}.extraJavaOptions": "-XX:TieredStopAtLevel=1" for role in ("driver", "executor")},
    "spark.executor.instances": 1,
}


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="save the runs that tests/report/test_advice.py replays")


@pytest.fixture
def run_job(world, pytestconfig):  # noqa: F811
    """Runs a function of jobs/workloads.py, and gives the task's report."""

    def run(name, workload, conf, *, spark_metrics=True):
        def operator():
            return SparkNativeOperator(
                task_id=name,
                name=world.name,
                kubernetes_conn_id=world.connections["worker"],
                application=Path(__file__).with_name("jobs") / "workloads.py",
                application_args=[workload],
                image=world.tier.spark_image,
                service_account="spark",
                conf=CONF | conf,
                spark_metrics=spark_metrics,
            )

        task = Task(world, operator)
        task.start().thread.join()
        report = task.xcoms["report"]
        print(json.dumps(report))
        if pytestconfig.getoption("--record", False) and spark_metrics:
            save(name, report)
        return report

    return run
