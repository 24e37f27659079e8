"""A native submission beside spark-submit's, of the same job to the same API server."""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pyspark

from airflow_spark_lifecycle.kube.resources import PODS, SERVICES
from airflow_spark_lifecycle.sandbox import tools
from benchmarks.common import load, require, say, stage_in
from benchmarks.contenders.pipe import contender
from tests.support.sandbox import control_plane

_JOB = {"application": "local:///opt/spark/examples/pi.py", "image": "spark:4.0.0", "service_account": "spark"}


async def measure(sizes):
    say("Submitting, with and without spark-submit.")
    ours, with_imports, peer = [], [], []
    with control_plane() as sandbox:
        async with stage_in(sandbox) as stage:
            for number in range(sizes.submissions + 1):
                peer.append(await asyncio.to_thread(_spark_submit, sandbox, stage.namespace))
                started = time.monotonic()
                async with contender("submitter", sandbox) as submitter:
                    place = {"kubeconfig": str(sandbox.kubeconfig), "namespace": stage.namespace}
                    ours.append(await submitter.call("submit", **place, name=f"job-{number}", **_JOB))
                    with_imports.append(time.monotonic() - started)
            pods, services = [await stage.client.list(kind, stage.namespace) for kind in (PODS, SERVICES)]
    ready = [pod for pod in pods if not pod["spec"].get("schedulingGates")]
    require(len(ready) == len(services) == len(ours + peer), "Some submissions did not make a driver and its Service.")
    # The first round warms up the API server and the file cache.
    times = {"ours": ours, "ours_with_imports": with_imports, "peer": peer}
    return {**{key: statistics.median(each[1:]) for key, each in times.items()}, "load": load()}


def _spark_submit(sandbox, namespace):
    home = Path(pyspark.__file__).parent
    settings = {
        "namespace": namespace,
        "container.image": _JOB["image"],
        "authenticate.driver.serviceAccountName": _JOB["service_account"],
        "submission.waitAppCompletion": "false",
    }
    command = [
        *(home / "bin" / "spark-submit", "--master", f"k8s://{sandbox.admin.cluster['server']}"),
        *("--deploy-mode", "cluster"),
        *(word for key, value in settings.items() for word in ("--conf", f"spark.kubernetes.{key}={value}")),
        _JOB["application"],
    ]
    with tempfile.TemporaryDirectory() as folder:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "KUBECONFIG": str(sandbox.kubeconfig),
            "JAVA_HOME": str(tools.java_home()),
            "SPARK_HOME": str(home),
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        started = time.monotonic()
        done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=300)
        seconds = time.monotonic() - started
    require(done.returncode == 0, done.stderr)
    return seconds
