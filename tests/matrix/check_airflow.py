"""On the real `airflow` command. Only the matrix runs these: they need OpenLineage and StatsD to be installed."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from airflow.providers_manager import ProvidersManager

from airflow_spark_lifecycle.compat import AIRFLOW_VERSION
from airflow_spark_lifecycle.kube.resources import labels_of
from tests.scenarios.jobs import AT_ONCE, Job, kubeflow
from tests.support.airflow_cli import AirflowCli
from tests.support.worlds import world  # noqa: F401


def test_airflow_discovers_the_provider():
    manager = ProvidersManager()

    assert "airflow-spark-lifecycle" in manager.providers
    assert "airflow_spark_lifecycle.links.SparkUILink" in manager.extra_links_class_names
    assert "deployment_id" in dict(manager.provider_configs)["airflow-spark-lifecycle"]["spark_lifecycle"]["options"]


def test_airflow_loads_the_plugin_without_a_complaint(tmp_path):
    """With providers loaded at once, Airflow also reads their own lists of plugins."""
    environment = {**os.environ, "AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LAZY_DISCOVER_PROVIDERS": "False"}
    command = [sys.executable, "-m", "airflow", "plugins", "--output=json"]

    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    *logged, listing = done.stdout.splitlines()
    (plugin,) = [each for each in json.loads(listing) if each["name"] == "spark_lifecycle"]
    has_tab = AIRFLOW_VERSION >= (3, 1)
    assert (bool(plugin.get("external_views")), bool(plugin.get("fastapi_apps"))) == (has_tab, has_tab)
    assert [line for line in (*logged, *done.stderr.splitlines()) if "spark_lifecycle" in line] == []


def test_the_plugin_costs_a_worker_no_other_import():
    script = (
        "import sys, airflow.listeners, airflow.plugins_manager; before = set(sys.modules);"
        "import airflow_spark_lifecycle.plugin; print(*sorted(set(sys.modules) - before))"
    )

    imported = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split()

    ours = [f"airflow_spark_lifecycle.{name}" for name in ("plugin", "ui", "ui.static_app")]
    assert [name for name in imported if name != "airflow_spark_lifecycle"] == ours


class Accepting(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def lineage_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Accepting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def statsd():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        yield listener


def metric_names(listener):
    with contextlib.suppress(BlockingIOError):
        while True:
            yield listener.recv(4096).decode().partition(":")[0]


@pytest.mark.timeout(900)
def test_a_switched_dag(world, tmp_path, lineage_url, statsd):  # noqa: F811
    kubeconfig = world.tier.kubeconfig
    dags = Path(__file__).with_name("dags")
    airflow = AirflowCli(tmp_path / "home", dags, kubeconfig=kubeconfig, namespace=world.namespace)
    transport = {"type": "http", "url": lineage_url, "auth": {"type": "api_key", "apiKey": "the-lineage-key"}}
    airflow.environment |= {
        "AIRFLOW_CONN_NO_KUBECONFIG": json.dumps({"conn_type": "kubernetes", "extra": {"namespace": world.namespace}}),
        "AIRFLOW__SPARK_LIFECYCLE__HISTORY_SERVER_URL": "https://history.example",
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
        "AIRFLOW__OPENLINEAGE__SELECTIVE_ENABLE": "True",  # Airflow's own events would only take time.
        "AIRFLOW__OPENLINEAGE__SPARK_INJECT_PARENT_JOB_INFO": "True",
        "AIRFLOW__OPENLINEAGE__SPARK_INJECT_TRANSPORT_INFO": "True",
        "AIRFLOW__METRICS__STATSD_ON": "True",
        "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
        "AIRFLOW__METRICS__STATSD_PORT": str(statsd.getsockname()[1]),
        "AIRFLOW__METRICS__METRICS_ALLOW_LIST": "spark_lifecycle",
    }
    manifest, report = kubeflow.manifest(world, Job(AT_ONCE)), tmp_path / "report.json"

    output = airflow.dags_test("switched", manifest=manifest, kubeconfig=str(kubeconfig), report=str(report))

    print(output)
    world.assert_nothing_left(drivers=3)
    found = json.loads(report.read_text())
    applications = {
        (labels["task_id"], labels.get("map_index")): each
        for each in world.applications.latest()
        for labels in [each["spec"]["driver"]["labels"]]
    }
    in_order = [applications[key] for key in (("blocking", None), ("deferred", "1"), ("deferred", "0"))]
    assert [(each["metadata"]["uid"], each["state"]) for each in found["sensed"]] == [
        (each["metadata"]["uid"], "succeeded") for each in in_order
    ]
    # Airflow 2's `dags test` never marks a task as running.
    assert found["states"] in (["success", "running"], ["success", "scheduled"])

    spec = in_order[0]["spec"]
    assert spec["arguments"] == ["BLOCKING", "{{APP_ID}}"]
    assert spec["sparkConf"]["spark.openlineage.parentJobName"] == "switched.blocking"
    assert spec["sparkConf"]["spark.openlineage.transport.url"] == lineage_url
    # Airflow 3.0's `dags test` prints its internal requests, even the one that asks it to mask a secret.
    assert not [line for line in output.splitlines() if "the-lineage-key" in line and "MaskSecret(" not in line]

    driver = next(pod for pod in world.drivers() if labels_of(pod)["task_id"] == "blocking")
    assert found["link"] == f"https://history.example/history/{labels_of(driver)['spark-app-selector']}"
    assert "The asset's event says succeeded" in output
    assert "Failed to push an xcom" not in output
    # Airflow itself reads one past the end of a mapped task's return values.
    assert not [line for line in output.splitlines() if "XCom not found" in line and "return_value" not in line]
    expected = ["outcome.completed", "submitted", "time_held", "time_to_start"]
    expected += ["time_queued", "time_starting", "time_running"]
    # These are sent only above zero, which for a job that exits at once depends on the machine's speed.
    amounts = ("core_seconds", "memory_gib_seconds", "report_gaps")
    sent = [name for name in metric_names(statsd) if not name.endswith(amounts)]
    assert sorted(sent) == sorted(f"airflow.spark_lifecycle.{name}" for name in expected * 3)
