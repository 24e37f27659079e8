"""A live Airflow under a path, with real tasks of ours. Their drivers are scripts that print the listener's lines."""

import contextlib
import json
import shlex
from dataclasses import dataclass, replace
from urllib.parse import quote

from airflow_spark_lifecycle.kube.resources import labels_of
from airflow_spark_lifecycle.spark.log import METRICS_MARKER
from tests.scenarios.jobs import Job, kubeflow
from tests.support.waiting import eventually
from tests.support.world import World, driver_state
from tests.system.live import deployment, stage
from tests.system.live.task import ENDED

MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>'
# As Airflow makes them, with characters that mean something else in a URL.
RUNS = [f"manual__2026-01-{day}T00:00:00+00:00" for day in (13, 14, 15)]
RUN = RUNS[-1]
HISTORY_SERVER = "https://history.invalid"

SETTINGS = {
    "core.auth_manager": "tests.system.browser.auth_manager.AuthManager",
    "core.simple_auth_manager_users": "admin:admin,viewer:viewer,without_xcoms:viewer",
    "core.parallelism": 4,
    "api.auto_refresh_interval": 3600,  # Of Airflow's own page, which would take more time than the tab does.
    "spark_lifecycle.price_per_core_hour": 40,
    "spark_lifecycle.price_per_gib_hour": 5,
    "spark_lifecycle.currency": "EUR",
    "spark_lifecycle.history_server_url": HISTORY_SERVER,
    "spark_lifecycle.progress_seconds": 1,
}

_STAGE = {"id": 3, "name": "join at orders.py:10", "seconds": 80, "tasks": 200}
_FINAL_METRICS = {
    "final": True,
    "driver": {"heap_mib": 512, "peak_heap_mib": 128},
    "busy_share": 0.82,
    "tasks": 412,
    "slowest_stages": [{**_STAGE, "median_task_seconds": 0.5, "longest_task_seconds": 61}],
}


def _prints(sequence, **metrics):
    line = METRICS_MARKER + json.dumps({"sequence": sequence, **metrics}, separators=(",", ":"))
    return f"printf '%s\\n' {shlex.quote(line)}"


def _progress(sequence, done):
    return _prints(sequence, active_stages=[{"id": 4, "name": "save at orders.py:12", "tasks": 200, "done": done}])


_SUCCEEDS = f"sleep 1; {_prints(1, **_FINAL_METRICS)}"
_FAILS = f"""
{_prints(1, final=True, slowest_stages=[{**_STAGE, "name": MARKUP}])}
echo 'Traceback (most recent call last):'
echo '  File "/opt/job.py", line 1, in <module>'
echo 'ValueError: {MARKUP}'
exit 1
"""
_WAITS_FOR_CUES = f"""
trap 'exit 143' TERM
cue() {{ until grep -q "^$1=" /cues/all; do sleep 0.5 & wait; done; }}
{_progress(1, 40)}
cue more
{_progress(2, 150)}
cue exit
{_prints(3, **_FINAL_METRICS)}
"""


def _plan(world):
    def manifest(name, script):
        body = kubeflow.manifest(world, Job(script))
        body["metadata"]["name"] = f"{world.name}-{name}"
        return body

    def ours(task_id, script, **arguments):
        template = manifest(task_id.rpartition(".")[2], script)
        return {"task_id": task_id, "template_spec": template, "spark_metrics": True, **arguments}

    def other(task_id):
        return {"task_id": task_id, "kind": "airflow.providers.standard.operators.empty:EmptyOperator"}

    parts = [{"template_spec": manifest(f"part{index}", "exit 0")} for index in range(2)]
    return {
        "daily": [ours("etl.orders", _SUCCEEDS, deferrable=False)],
        "jobs": [
            ours("running", _WAITS_FOR_CUES, deferrable=True),
            ours("next", "exit 0", deferrable=False, after="running"),
            ours("failed", _FAILS, deferrable=False),
            ours(
                "subclass",
                "exit 0",
                deferrable=False,
                after="failed",
                kind="tests.system.browser.subclass:TeamOperator",
            ),
            {"task_id": "mapped", "deferrable": False, "expand_kwargs": parts},
            *map(other, ("not_ours", "stored")),
        ],
    }


@dataclass
class Site:
    airflow: deployment.Airflow
    world: World

    def password(self, user):
        return json.loads((self.airflow.home / "passwords.json").read_text())[user]

    def awaits(self, dag_id, task_id, states=ENDED):
        """Until every instance of the task is in one of the states."""
        self.airflow.until(
            lambda: {row["state"] for row in self.airflow.task_instances(dag_id=dag_id, task_id=task_id)},
            lambda found: found and found <= set(states),
        )

    def xcom(self, dag_id, task_id, key, map_index=-1):
        return self.airflow.request("GET", f"{_xcoms(dag_id, task_id)}/{key}?map_index={map_index}")["value"]

    def store(self, task_id, **xcoms):
        """In place of the task's XComs, for what no scripted driver can cause."""
        self.awaits("jobs", task_id)
        path = _xcoms("jobs", task_id)
        for entry in self.airflow.request("GET", path)["xcom_entries"]:
            self.airflow.request("DELETE", f"{path}/{entry['key']}")
        for key, value in xcoms.items():
            self.airflow.request("POST", path, {"key": key, "value": value})

    def running_driver(self):
        def drivers():
            ours = (pod for pod in self.world.drivers() if labels_of(pod).get("task_id") == "running")
            return [pod for pod in ours if "running" in driver_state(pod)]

        return eventually(drivers)[0]


def _xcoms(dag_id, task_id):
    return f"/dags/{dag_id}/dagRuns/{quote(RUN)}/taskInstances/{task_id}/xcomEntries"


@contextlib.contextmanager
def running(tier, home):
    namespace, kubeconfigs = tier.open_namespace()
    with contextlib.closing(World(replace(tier, namespace=namespace), kubeflow)) as world:
        accounts = stage.connections(namespace, kubeconfigs)
        with deployment.running(home, _plan(world), accounts, SETTINGS, base_path="/team/airflow") as airflow:
            airflow.run_dag("jobs", RUN)
            for run_id in RUNS:
                airflow.run_dag("daily", run_id)
            yield Site(airflow, world)
