"""A job that throws while a thread of its own is alive."""

from itertools import dropwhile

import pytest

from airflow_spark_lifecycle import SparkApplicationOperator, SparkJobError
from tests.diagnosis.replay import log_of
from tests.scenarios.jobs import LASTING_SIDECAR, Job, kubeflow
from tests.support.tasks import Task

pytestmark = [pytest.mark.slow, pytest.mark.tiers("sandbox", "node"), pytest.mark.modes("blocking")]

SCRIPT = """\
import threading, pyspark
threading.Thread(target=threading.Event().wait).start()
pyspark.SparkContext("local[1]")
raise ValueError("expected 24 rows")
"""


@pytest.mark.backends("kubeflow", "native")
def test_real_pyspark_fails_its_task_as_with_any_exception(world, task, backend, deferrable, tmp_path):
    script, image = tmp_path / "totals.py", world.tier.spark_image
    script.write_text(SCRIPT)
    if backend == "native":
        job = task(application=str(script), image=image, driver_pod_template=None, conf={"spark.master": "local[1]"})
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


@pytest.mark.backends("native")
def test_a_driver_that_prints_what_such_a_jvm_did_is_stopped_with_no_limit_set(world, task):
    thrown = dropwhile(lambda line: not line.startswith('Exception in thread "main"'), log_of("java-throws"))
    text = "\n".join(thrown)
    run = task(Job(f"cat <<'END'\n{text}\nEND\n{LASTING_SIDECAR}"), get_logs=False).start()

    assert isinstance(run.error(), SparkJobError)
    assert run.outcome["cause"] == "exit_timeout"
    assert "java.lang.IllegalState" in run.outcome["message"]
    world.assert_nothing_left(drivers=1)
