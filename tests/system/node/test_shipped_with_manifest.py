"""Real Spark runs the code and the listener that a manifest ships, and shows its UI. The operator is a stand-in."""

import os
import re
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from airflow import DAG

from airflow_spark_lifecycle import SparkApplicationOperator, SparkProfile
from airflow_spark_lifecycle.compat import mask_secret
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, labels_of
from airflow_spark_lifecycle.sandbox.node import spark_image
from tests.backends.native.spark_submit import QUICK_START
from tests.scenarios.jobs import apache
from tests.support.tasks import Task
from tests.support.waiting import PATIENCE_SECONDS, eventually
from tests.support.world import World

pytestmark = [pytest.mark.tiers("node"), pytest.mark.slow]

# A secret in a property that shows in a Python worker, which gets it from its executor.
SIZE = "765431"
FILES = {
    "job.py": """
import contextlib, time
from pyspark import SparkContext
from shop.report import line

with SparkContext() as context:
    print(*context.parallelize([0], 1).map(line).collect(), flush=True)
    with contextlib.suppress(Exception):  # Until it is killed in the UI.
        context.parallelize([600], 1).foreach(time.sleep)
""",
    "shop/report.py": """
import os, time
from pyspark import SparkFiles

def line(_):
    time.sleep(7)  # An executor reads its memory every 3 s, and a task reports only the readings in its own time.
    with open(SparkFiles.get("rates.csv")) as rates:
        env = os.environ
        secrets = [env[name][::-1] for name in ("PIN", "SPARK_BUFFER_SIZE")]
        return " ".join([env["SPARK_EXECUTOR_POD_NAME"], rates.read(), env["STAGE"], *secrets])
""",
    "rates.csv": "vat,19",
}


@pytest.fixture
def world(tier):
    if tier.node is None:
        pytest.skip("EXECUTORS NEED A REAL NODE: run with --tier node")
    world = World(tier, apache)
    yield world
    world.close()


@contextmanager
def ui_command(world, *options, browser):
    """Gives the process and its URL."""
    name = world.application()["metadata"]["name"]
    command = [Path(sys.executable).with_name("spark-lifecycle"), "ui", name, "-n", world.namespace, *options]
    env = {**os.environ, "KUBECONFIG": str(world.tier.kubeconfig), "BROWSER": browser}
    # A shell's background job, as this may be, would pass on that Ctrl-C is ignored.
    interruptible = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, preexec_fn=interruptible, **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield process, url
        finally:
            process.kill()


def fetch(url, data=None):
    with build_opener(ProxyHandler({})).open(url, data, timeout=PATIENCE_SECONDS) as response:
        return response.read()


def largest_static_file():
    [core] = (spark_image.home() / "jars").glob("spark-core_*.jar")
    with zipfile.ZipFile(core) as jar:
        entry = max((each for each in jar.infolist() if "/ui/static/" in each.filename), key=lambda e: e.file_size)
        return entry.filename.partition("/ui/")[2], jar.read(entry)


def kill_the_waiting_job_in_the_ui(world, opened):
    browser = f"sh -c 'echo $0 > {opened}' %s"
    path, content = largest_static_file()
    with ui_command(world, "--no-browser", browser=browser) as (process, url):
        assert b"Spark Jobs" in fetch(url)
        with build_opener(ProxyHandler({})).open(url + path) as abandoned:  # As when a page is left early.
            assert abandoned.read(1)
        assert fetch(url + path) == content
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_SECONDS) == 130
        assert process.stderr.read().splitlines()[1:] == []
        assert not opened.exists()

    with ui_command(world, browser=browser) as (process, url):
        eventually(lambda: opened.exists() and opened.read_text().strip() == url)
        with ThreadPoolExecutor(24) as pool:
            assert set(pool.map(fetch, [url + path] * 48)) == {content}
        page = eventually(lambda: fetch(url).decode(), lambda page: "(kill)" in page)
        form = dict(re.findall(r'<input type="hidden" name="(\w+)" value="(\w+)"', page))
        # Spark ends the job before it answers, so the UI may be gone by the time that the redirect is followed.
        with suppress(OSError, HTTPException):
            fetch(f"{url}jobs/job/kill/", urlencode({**form, "id": 1}).encode())
        assert process.wait(PATIENCE_SECONDS) == 0
        assert process.stderr.read().endswith("has ended.\n")


@pytest.mark.timeout(900)
def test_a_job_has_all_that_was_shipped_and_its_ui_can_be_opened(world, tmp_path):
    (tmp_path / "shop").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    settings = {
        "spark.{}.memory": "512m",
        "spark.{}.extraJavaOptions": QUICK_START,
        "spark.kubernetes.{}.request.cores": "100m",
    }
    conf = {key.format(role): value for key, value in settings.items() for role in ("driver", "executor")}
    profile = SparkProfile(
        image=world.tier.spark_image,
        service_account="spark",
        conf={**conf, "spark.executor.instances": 1, "spark.ui.port": 0, "spark.buffer.size": SIZE},
        env_vars={"STAGE": "prod"},
        tolerations=[{"key": "spot", "operator": "Exists"}],
    )
    spec = {"pyFiles": "job.py", "runtimeVersions": {"sparkVersion": "4.0.1"}}
    mask_secret(SIZE, is_credential=True)
    dag = DAG("shipped", schedule=None)
    dag.fileloc = str(tmp_path / "dag.py")
    operator = SparkApplicationOperator(
        task_id="job",
        dag=dag,
        name=world.name,
        template_spec={"apiVersion": apache.API_VERSION, "kind": "SparkApplication", "spec": spec},
        py_files="shop",
        files="rates.csv",
        secret_env={"PIN": "emases nepo"},
        profile=profile,
        spark_metrics=True,
        kubernetes_conn_id=world.connections["worker"],
    )
    task = Task(world, lambda: operator)
    run = task.start()
    eventually(lambda: run.is_over or "open sesame" in task.log)
    config_maps = world.run(world.client.list(CONFIG_MAPS, world.namespace))
    kill_the_waiting_job_in_the_ui(world, tmp_path / "opened")

    assert run.result()["state"] == "succeeded", task.log

    executors = [pod for pod in world.pods.latest() if labels_of(pod)["spark-role"] == "executor"]
    assert any(f"{pod['metadata']['name']} vat,19 prod open sesame {SIZE[::-1]}" in task.log for pod in executors), (
        task.log
    )
    assert SIZE not in str([world.applications.versions, world.pods.versions, config_maps])
    assert all({"key": "spot", "operator": "Exists"} in pod["spec"]["tolerations"] for pod in executors)
    measured = task.xcoms["report"]["spark_metrics"]
    assert (measured["final"], measured["tasks"] > 0, measured["executors"]["heap_mib"]) == (True, True, 512)
    assert measured["executors"]["peak_heap_mib"] > 0
    world.assert_nothing_left(drivers=1)
