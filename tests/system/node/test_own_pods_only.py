"""A native job with a real executor, beside another pod of the test's own cluster that is not a part of it."""

import base64
import json
import re

import pytest

from airflow_spark_lifecycle import SparkNativeOperator
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, PODS, SECRETS, SERVICES, dig, labels_of
from tests.backends.native.spark_submit import QUICK_START
from tests.support.tasks import Task
from tests.support.waiting import eventually

pytestmark = [pytest.mark.tiers("node"), pytest.mark.slow]

PASSWORD = "n0de-Pa55 $(HOME)'s"
JOB = """
import os, threading, time
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
context = spark.sparkContext
option = spark.range(1).selectExpr("reflect('java.lang.System', 'getProperty', 'shop.pin')").first()[0]
shuffled = context.parallelize([0], 1).map(lambda _: (os.environ["SHOP"], 1)).reduceByKey(max).keys().first()
print("the executor has", option[::-1], "and", shuffled[::-1], flush=True)
threading.Thread(target=context.parallelize([600], 1).foreach, args=[time.sleep], daemon=True).start()
while not (jobs := context.statusTracker().getActiveJobsIds()):
    time.sleep(0.1)
print("waiting in job", jobs[0], "stage", context.statusTracker().getJobInfo(jobs[0]).stageIds[0], flush=True)
while "exit=" not in open("/cues/all").read():
    time.sleep(0.1)
executors = context._jsc.sc().getExecutorIds().mkString(",")
print("active jobs:", len(context.statusTracker().getActiveJobsIds()), "executors:", executors, flush=True)
spark.stop()
"""
# It presses the UI's kill links, and then starts as an executor would.
NEIGHBOUR = """
import os, re, sys, urllib.parse, urllib.request

ui, job, stage = sys.argv[1:]
settings = urllib.request.urlopen(f"{ui}/environment/").read().decode()
print("property shown:", "spark.shop.key" in settings, "value shown:", "n0de" + "-Pa55" in settings, flush=True)
for page, target, number in (("jobs", "job", job), ("stages", "stage", stage)):
    html = urllib.request.urlopen(f"{ui}/{page}/").read().decode()
    print(page, "shown:", "Active " + page.title() in html, flush=True)
    form = dict(re.findall(r'<input type="hidden" name="(\\w+)" value="(\\w+)"', html), id=number)
    try:
        urllib.request.urlopen(f"{ui}/{page}/{target}/kill/", urllib.parse.urlencode(form).encode())
    except OSError as error:
        print(error, flush=True)
os.execv("/opt/entrypoint.sh", ["entrypoint.sh", "executor"])
"""


def start_neighbour(world, executor, ui, job, stage):
    """With all that the executor's pod shows to whoever can read pods."""
    shown = {each["name"]: each for each in executor["spec"]["containers"][0]["env"]}
    own = {"SPARK_EXECUTOR_ID": "99", "SPARK_LOCAL_DIRS": "/tmp"}
    shown |= {name: {"name": name, "value": value} for name, value in own.items()}
    container = {
        "name": "spark",
        "image": world.tier.spark_image,
        "command": ["python3", "-c", NEIGHBOUR, ui, job, stage],
        "env": [each for each in shown.values() if not dig(each, "valueFrom", "secretKeyRef")],
    }
    # Without a key of its own it would give up before it has called the driver.
    if not dig(shown, "_SPARK_AUTH_SECRET", "value"):
        container["env"].append({"name": "_SPARK_AUTH_SECRET", "value": "another job's"})
    spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]}
    return world.create(PODS, {"metadata": {"name": "neighbour"}, "spec": spec})


@pytest.mark.timeout(900)
def test_another_pod_can_see_the_ui_but_neither_kill_nor_register(world, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps({"conn_type": "generic", "password": PASSWORD}))
    (tmp_path / "job.py").write_text(JOB)
    cues = {"items": [{"path": "all", "fieldRef": {"fieldPath": "metadata.annotations"}}]}
    pod = {
        "containers": [{"name": "spark", "volumeMounts": [{"name": "cues", "mountPath": "/cues"}]}],
        "volumes": [{"name": "cues", "downwardAPI": cues}],
    }
    arguments = {
        "application": tmp_path / "job.py",
        "application_args": [PASSWORD],
        "image": world.tier.spark_image,
        "service_account": "spark",
        "num_executors": 1,
        "driver_memory": "512m",
        "executor_memory": "512m",
        "driver_pod_template": {"spec": pod},
        "connections": ["shop"],
        "conf": {
            **{f"spark.kubernetes.{role}.request.cores": "100m" for role in ("driver", "executor")},
            "spark.driver.extraJavaOptions": QUICK_START,
            "spark.executor.extraJavaOptions": f"{QUICK_START} -Dshop.pin={PASSWORD}",
            "spark.executorEnv.SHOP": PASSWORD,
            "spark.ssl.keyPassword": PASSWORD,
            "spark.shop.key": PASSWORD,
        },
        "kubernetes_conn_id": world.connections["worker"],
    }
    task = Task(world, lambda: SparkNativeOperator(task_id="job", name=world.name, **arguments))
    run = task.start()
    eventually(lambda: run.is_over or "waiting in job" in task.log)
    job, stage = re.search(r"waiting in job (\d+) stage (\d+)", str(task.log)).groups()
    [driver] = world.drivers()
    [executor] = [each for each in world.pods.present.values() if labels_of(each)["spark-role"] == "executor"]
    [service], [secret] = (world.run(world.client.list(kind, world.namespace)) for kind in (SERVICES, SECRETS))
    config_maps = world.run(world.client.list(CONFIG_MAPS, world.namespace))

    ui = f"http://{service['metadata']['name']}.{world.namespace}.svc:4040"
    neighbour = start_neighbour(world, executor, ui, job, stage)
    eventually(lambda: "ID 99" in task.log or world.reread(neighbour)["status"]["phase"] == "Failed")
    said = world.log(neighbour)
    world.exit(driver)

    assert run.result()["state"] == "succeeded"
    assert "active jobs: 1 executors: 1\n" in task.log
    assert "jobs shown: True" in said
    assert "stages shown: True" in said
    assert "property shown: True value shown: False" in said
    assert "SaslException" in said
    assert f"the executor has {PASSWORD[::-1]} and {PASSWORD[::-1]}" in task.log
    keys = [base64.b64decode(value).decode() for key, value in secret["data"].items() if "auth" in key]
    elsewhere = json.dumps([world.pods.versions, config_maps, service]) + str(task.log)
    assert keys
    assert [each for each in ("n0de-Pa55", *keys) if each in elsewhere] == []
    world.remove(neighbour)
    world.assert_nothing_left(drivers=1)
