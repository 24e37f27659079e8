"""A Python job that throws while a thread of its own is alive. Spark is real."""

import pytest

from airflow_spark_lifecycle import SparkApplicationOperator, SparkJobError
from tests.scenarios.jobs import Job, kubeflow
from tests.support.tasks import Task

pytestmark = [pytest.mark.slow, pytest.mark.tiers("sandbox", "node"), pytest.mark.modes("blocking")]

SCRIPT = """\
import threading, pyspark
threading.Thread(target=threading.Event().wait).start()
pyspark.SparkContext("local[1]")
raise ValueError("expected 24 rows")
"""


@pytest.mark.backends("kubeflow", "native")
def test_it_fails_its_task_as_any_exception_does(world, task, backend, deferrable, tmp_path):
    script, image = tmp_path / "totals.py", world.tier.spark_image
    script.write_text(SCRIPT)
    if backend == "native":
        job = task(application=str(script), image=image, driver_pod_template=None)
    else:
        manifest = kubeflow.manifest(world, Job())
        del manifest["spec"]["driver"]["template"]
        manifest["spec"].update(image=image, mainApplicationFile="local:///opt/spark/shipped/totals.py")
        arguments = {"task_id": "job", "kubernetes_conn_id": world.connections["worker"], "deferrable": deferrable}
        job = Task(world, lambda: SparkApplicationOperator(template_spec=manifest, files=[str(script)], **arguments))

    run = job.start()

    assert isinstance(run.error(), SparkJobError)
    assert (run.outcome["cause"], run.outcome["exit_code"]) == ("driver_failed", 1)
    assert "totals.py:4. From its log: ValueError: expected 24 rows" in run.outcome["message"]
    world.assert_nothing_left(drivers=1)
