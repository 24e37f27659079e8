"""Runs the native example DAGs on a real one-node Kubernetes, with no stand-in: `python -m tests.system.node.demo`."""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

from airflow_spark_lifecycle.sandbox.admin import Admin
from airflow_spark_lifecycle.sandbox.errors import SandboxError
from tests.support.airflow_cli import AirflowCli
from tests.support.tiers import Tier
from tests.support.waiting import eventually
from tests.system.node.cluster import running_node

ANSWERS = {"spark_pi_native": r"Pi is roughly [\d.]+", "spark_decorator": r"The commonest word is '\w+', \d+ times"}
LOG = Path("build/demo-node.log")
_OUR_LINE = re.compile(r"^[\d-]+T([\d:]{8})\S* \[[a-z ]+\] (.*\S) +\[[a-z_.]*airflow_spark_lifecycle\.", re.MULTILINE)


class Namespace:
    def __init__(self, kubeconfig, name):
        self._admin, self._path = Admin(kubeconfig), f"/api/v1/namespaces/{name}"

    def started_pods(self):
        events = self._admin.get(f"{self._path}/events")["items"]
        return {event["involvedObject"]["name"] for event in events if event["reason"] == "Started"}

    def contents(self):
        return [
            f"{plural}/{each['metadata']['name']}"
            for plural in ("pods", "configmaps", "secrets", "services")
            for each in self._admin.get(f"{self._path}/{plural}")["items"]
            if each["metadata"]["name"] != "kube-root-ca.crt"
        ]


def main():
    LOG.parent.mkdir(exist_ok=True)
    LOG.write_text("")
    print("Starting a one-node Kubernetes. The first start also builds its Spark image.", flush=True)
    with running_node() as node, tempfile.TemporaryDirectory(prefix="airflow-") as home:
        name, kubeconfigs = Tier("node", node.kubeconfig, node.shell_image, node.spark_image).open_namespace()
        airflow = AirflowCli(home, kubeconfig=kubeconfigs["worker"], namespace=name)
        for dag_id in ANSWERS:
            show(airflow, Namespace(node.kubeconfig, name), dag_id, node.spark_image)
    print(f"\nThe node has been removed. The full log is in {LOG}.")


def show(airflow, namespace, dag_id, image):
    print(f"\nRunning: airflow dags test {dag_id}\n", flush=True)
    earlier, started = namespace.started_pods(), time.monotonic()
    done = airflow.run("dags", "test", dag_id, "--conf", json.dumps({"image": image}))
    with LOG.open("a") as log:
        log.write(done.stdout)
    if done.returncode != 0:
        sys.exit("\n".join([f"The demo failed. This is the end of {LOG}:\n", *done.stdout.splitlines()[-30:]]))
    print(*timeline(done.stdout), sep="\n")
    print(f"\n  Succeeded in {time.monotonic() - started:.0f} s: {re.search(ANSWERS[dag_id], done.stdout)[0]}")
    print(f"  Pods that the kubelet started: {', '.join(sorted(namespace.started_pods() - earlier))}")
    eventually(namespace.contents, lambda left: not left)
    print("  Left behind: no pod, ConfigMap, Secret or Service", flush=True)


def timeline(output):
    """This package's own lines, without the driver's log."""
    in_driver_log = False
    for moment, text in _OUR_LINE.findall(output):
        if text.startswith(("::group::", "::endgroup::")):
            in_driver_log = text.startswith("::group::")
        elif not in_driver_log:
            yield f"{moment}  {text}"


if __name__ == "__main__":
    try:
        main()
    except SandboxError as error:
        sys.exit(str(error))
