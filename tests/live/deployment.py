"""A whole Airflow on loopback: API server, scheduler with LocalExecutor, DAG processor and triggerers."""

import contextlib
import itertools
import json
import os
import re
import secrets
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import psutil
from cryptography.fernet import Fernet

from airflow_spark_lifecycle.sandbox.reaper import Reaper
from tests.live import slow_database
from tests.support.waiting import PATIENCE_SECONDS

_ROOT = Path(__file__).parents[2]
_SWEEPER_DAG = "spark_sweeper"

# Airflow's own intervals, shortened. No setting of the provider's is changed.
SETTINGS = {
    "core.executor": "LocalExecutor",
    "core.load_examples": False,
    "core.dagbag_import_timeout": PATIENCE_SECONDS,
    "core.max_active_tasks_per_dag": 1000,
    "core.min_serialized_dag_update_interval": 0,
    "core.auth_manager": "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager",
    "core.simple_auth_manager_users": "admin:admin",
    "api.host": "127.0.0.1",
    "api.workers": 1,
    "dag_processor.parsing_processes": 1,
    "dag_processor.min_file_process_interval": 3600,
    "dag_processor.dag_file_processor_timeout": PATIENCE_SECONDS,
    "scheduler.task_instance_heartbeat_timeout": 45,
    "scheduler.task_instance_heartbeat_timeout_detection_interval": 2,
    "triggerer.job_heartbeat_sec": 2,
    "triggerer.triggerer_health_check_threshold": 15,
    "workers.execution_api_timeout": 60,
}

# Workers are forks of the scheduler, so this saves each of them some seconds of imports.
_PRELOAD = "import aiohttp, kubernetes, kubernetes_asyncio\n"
_INSTALL = "from tests.live import {0}\n{0}.install()\n"


def kubernetes_connection(**extra):
    return json.dumps({"conn_type": "kubernetes", "extra": extra})


class Airflow:
    """`connections`: for "worker" and for "triggerer", the connections that its environment gives it, by id.

    `base_path`: the path of `[api] base_url`.
    """

    def __init__(self, home, reaper, connections, settings, base_path=""):
        self.home, self._reaper, self._connections = home, reaper, connections
        self.processes = {}
        self._dag_ids = {_SWEEPER_DAG}
        self.password = secrets.token_urlsafe()
        self._triggerer_numbers = itertools.count(1)
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            self._ports = {"core": first.getsockname()[1], "execution": second.getsockname()[1]}
        self.url, self._execution_url = (f"http://127.0.0.1:{port}{base_path}" for port in self._ports.values())
        self._one_request, self._one_stall, self._one_edit = threading.Lock(), threading.Lock(), threading.Lock()
        self._http = httpx.Client(base_url=self.url, timeout=PATIENCE_SECONDS, trust_env=False)
        own = {
            "api.base_url": self.url,
            "api.secret_key": secrets.token_hex(32),
            "api_auth.jwt_secret": secrets.token_hex(64),
            "core.execution_api_server_url": f"{self._execution_url}/execution/",
            "core.fernet_key": Fernet.generate_key().decode(),
            "core.simple_auth_manager_passwords_file": home / "passwords.json",
            # SQLite has one writer at a time, and by default the others give up after five seconds.
            "database.sql_alchemy_conn": f"sqlite:///{home}/airflow.db?timeout={PATIENCE_SECONDS}",
        }
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "AIRFLOW_HOME": str(home),
            "PYTHONUNBUFFERED": "1",
            "PYTHONPATH": str(_ROOT),
            **{
                f"AIRFLOW__{key.replace('.', '__').upper()}": str(value)
                for key, value in {**SETTINGS, **own, **settings}.items()
            },
        }

    def install(self, plan, in_triggerer):
        """`plan`: what `planned_dags.py` makes DAGs of. `in_triggerer`: the module here that triggerers load."""
        for folder in ("dags", "console", "worker", "triggerer", "unpaused", slow_database.FOLDER):
            (self.home / folder).mkdir()
        shutil.copy(Path(__file__).with_name("planned_dags.py"), self.home / "dags")
        shutil.copy(_ROOT / "example_dags" / f"{_SWEEPER_DAG}.py", self.home / "dags")
        self._dag_ids.update(plan)
        (self.home / "dags" / "plan.json").write_text(json.dumps(plan))
        (self.home / "worker" / "airflow_local_settings.py").write_text(_PRELOAD)
        (self.home / "triggerer" / "airflow_local_settings.py").write_text(_INSTALL.format(in_triggerer))
        (self.home / "passwords.json").write_text(json.dumps({"admin": self.password}))
        self._start("migration", ["db", "migrate"])
        assert self.processes["migration"].wait(PATIENCE_SECONDS) == 0, self.console("migration")
        self.kill("migration")
        self._never_reuse_trigger_ids()

    def start(self):
        # The REST API writes its audit log on its event loop. On SQLite, that deadlocks with any other request that
        # the same server has under way. So tasks get a server of their own, and we make one request at a time.
        for app, port in self._ports.items():
            self._start(f"api-{app}", ["api-server", f"--apps={app}", f"--port={port}"])
        self._start("dag-processor", ["dag-processor"])
        self._start("scheduler", ["scheduler", "--skip-serve-logs"], self._environment_of("worker"))
        self.start_triggerer()
        self.until(self._log_in)
        self.until(self._serves_tasks)
        self.until(self._parsed_dags, lambda parsed: parsed >= self._dag_ids)

    def start_triggerer(self):
        name = f"triggerer-{next(self._triggerer_numbers)}"
        self._start(name, ["triggerer", "--skip-serve-logs"], self._environment_of("triggerer"))
        return name

    @property
    def triggerers(self):
        return [name for name in self.processes if name.startswith("triggerer")]

    def family(self, name):
        leader = psutil.Process(self.processes[name].pid)
        return [leader, *leader.children(recursive=True)]

    def signal(self, name, number):
        """To the component and all its descendants, as when its machine stalls or dies."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in self.family(name):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    def freeze(self, name):
        self._suspend(self.family(name))

    @contextlib.contextmanager
    def stalled(self, name):
        """Only the component's main process: a scheduler's workers run on, and so does a triggerer's event loop."""
        with self._one_stall:
            leader = self.family(name)[0]
            try:
                self._suspend([leader])
                yield
            finally:
                leader.resume()

    def await_heartbeats(self, job_id, count):
        """A triggerer that has sent so many more has acted on whatever it knew before."""
        seen = set()

        def look():
            seen.update(row["at"] for row in self.query("SELECT latest_heartbeat AS at FROM job WHERE id=?", job_id))
            return len(seen)

        self.until(look, lambda heartbeats: heartbeats > count)

    def kill(self, name):
        if self.processes[name].returncode is None:
            self.signal(name, signal.SIGKILL)
        process = self.processes.pop(name)
        self._reaper.kill(process.pid)
        process.wait()

    def kill_all(self):
        for name in reversed(list(self.processes)):
            self.kill(name)

    def close(self):
        self.kill_all()
        self._http.close()

    def worker(self, pid):
        """Only ever a descendant of our own scheduler."""
        (process,) = [each for each in self.family("scheduler")[1:] if each.pid == pid]
        return process

    def request(self, method, path, body=None):
        """To the REST API, as the UI does."""
        with self._one_request:
            response = self._http.request(method, f"/api/v2{path}", json=body)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def run_dag(self, dag_id, run_id):
        self.request("PATCH", f"/dags/{dag_id}", {"is_paused": False})
        self.request("POST", f"/dags/{dag_id}/dagRuns", {"dag_run_id": run_id, "logical_date": None})

    def edit_task(self, dag_id, task_id, **arguments):
        """In the DAG's file. Returns once Airflow has made a new version of the DAG."""
        path, versions = self.home / "dags" / "plan.json", "SELECT id FROM dag_version WHERE dag_id=?"
        with self._one_edit:
            plan, before = json.loads(path.read_text()), self.query(versions, dag_id)
            next(task for task in plan[dag_id] if task["task_id"] == task_id).update(arguments)
            (draft := path.with_suffix(".draft")).write_text(json.dumps(plan))
            draft.replace(path)
            self.request("PUT", f"/parseDagFile/{self.request('GET', f'/dags/{dag_id}')['file_token']}")
            self.until(lambda: self.query(versions, dag_id), lambda now: len(now) > len(before))

    def sweep(self):
        """Runs the shipped sweeper DAG, and gives its reports. Left on, it would cover up for other scenarios."""
        self.run_dag(_SWEEPER_DAG, "by_hand")
        states = self.until(
            lambda: {row["state"] for row in self.query("SELECT state FROM dag_run WHERE dag_id=?", _SWEEPER_DAG)},
            lambda states: states <= {"success", "failed"},
        )
        self.request("PATCH", f"/dags/{_SWEEPER_DAG}", {"is_paused": True})
        assert states == {"success"}
        return self.query("SELECT value FROM xcom WHERE dag_id=?", _SWEEPER_DAG)

    def trigger_arguments(self, trigger_id):
        """Airflow 3.3 stores them as they are, even with a Fernet key."""
        return [row["kwargs"] for row in self.query('SELECT kwargs FROM "trigger" WHERE id=?', trigger_id)]

    def query(self, sql, *parameters):
        """Only reads. Polling the REST API instead would cost more than the tasks do."""
        address = f"file:{self.home}/airflow.db?mode=ro"
        with contextlib.closing(sqlite3.connect(address, uri=True, timeout=PATIENCE_SECONDS)) as database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(sql, parameters)]

    def until(self, read, holds=bool, *, seconds=PATIENCE_SECONDS):
        deadline = time.monotonic() + seconds
        while not holds(seen := read()):
            assert time.monotonic() < deadline, f"still {seen!r}"
            time.sleep(0.5)
        return seen

    def console(self, name):
        return (self.home / "console" / f"{name}.log").read_text(errors="replace")

    def log_folder(self, dag_id, run_id, task_id):
        return self.home / "logs" / f"dag_id={dag_id}" / f"run_id={run_id}" / f"task_id={task_id}"

    def _suspend(self, processes):
        # With SQLite's one write lock in our hands, so that it isn't frozen too.
        with contextlib.closing(sqlite3.connect(self.home / "airflow.db", timeout=PATIENCE_SECONDS)) as database:
            database.execute("BEGIN IMMEDIATE")
            for process in processes:
                process.suspend()
            self.until(lambda: all(each.status() == psutil.STATUS_STOPPED for each in processes))

    def _never_reuse_trigger_ids(self):
        """As on PostgreSQL and MySQL. SQLite would let an old trigger's event reach another task."""
        table, *indexes = self.query("SELECT sql FROM sqlite_master WHERE tbl_name='trigger' AND sql IS NOT NULL")
        changed, count = re.subn(r"PRIMARY KEY \(id\)", "PRIMARY KEY (id AUTOINCREMENT)", table["sql"])
        assert count == 1, table
        with contextlib.closing(sqlite3.connect(self.home / "airflow.db")) as database:
            database.executescript(";".join(['DROP TABLE "trigger"', changed, *(each["sql"] for each in indexes)]))

    def _environment_of(self, account):
        connections = {f"AIRFLOW_CONN_{name.upper()}": value for name, value in self._connections[account].items()}
        return {**connections, "PYTHONPATH": f"{_ROOT}{os.pathsep}{self.home / account}"}

    def _start(self, name, arguments, environment=()):
        with (self.home / "console" / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.home,
                env={**self._environment, **dict(environment)},
                start_new_session=True,
            )
        self._reaper.watch(self.processes[name].pid)

    def _check_alive(self):
        for name, process in self.processes.items():
            assert process.poll() is None, f"{name} exited:\n{self.console(name)[-3000:]}"

    def _log_in(self):
        self._check_alive()
        try:
            response = self._http.post("/auth/token", json={"username": "admin", "password": self.password})
        except httpx.ConnectError:
            return False
        self._http.headers["Authorization"] = f"Bearer {response.raise_for_status().json()['access_token']}"
        return True

    def _serves_tasks(self):
        self._check_alive()
        with contextlib.suppress(httpx.ConnectError):
            return self._http.get(f"{self._execution_url}/execution/health").is_success
        return False

    def _parsed_dags(self):
        self._check_alive()
        errors = self.query("SELECT stacktrace FROM import_error")
        assert not errors, errors[0]["stacktrace"]
        return {row["dag_id"] for row in self.query("SELECT dag_id FROM serialized_dag")}


@contextlib.contextmanager
def running(home, plan, connections, settings=(), *, in_triggerer, base_path=""):
    """No process of it outlives the block, or the caller. `home` stays, for its logs."""
    with (
        Reaper() as reaper,
        contextlib.closing(Airflow(home, reaper, connections, dict(settings), base_path)) as airflow,
    ):
        airflow.install(plan, in_triggerer)
        airflow.start()
        yield airflow
