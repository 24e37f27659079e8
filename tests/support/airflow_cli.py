"""The real `airflow` command, in a home of its own."""

import contextlib
import json
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from airflow_spark_lifecycle.sandbox import tools

EXAMPLES = Path(__file__).parents[2] / "example_dags"


class AirflowCli:
    def __init__(self, home, dags_folder=EXAMPLES, *, kubeconfig=None, namespace="default", python=sys.executable):
        self.home, self._bin = Path(home), Path(python).parent
        self.environment = _environment(self.home, dags_folder, self._bin)
        if kubeconfig is not None:
            extra = {"kube_config_path": str(kubeconfig), "namespace": namespace}
            connection = {"conn_type": "kubernetes", "extra": extra}
            self.environment["AIRFLOW_CONN_KUBERNETES_DEFAULT"] = json.dumps(connection)
        self.home.mkdir(parents=True, exist_ok=True)
        shutil.copy(_migrated_database(), self.home / "airflow.db")

    def run(self, *arguments):
        """The finished process. Its `stdout` has both streams."""
        return _run(self._bin, arguments, self.environment, self.home)

    def dags_test(self, dag_id, **conf):
        """The output of a run that must succeed."""
        done = self.run("dags", "test", dag_id, *(("--conf", json.dumps(conf)) if conf else ()))
        assert done.returncode == 0, done.stdout[-20_000:]
        return done.stdout


def _environment(home, dags_folder, programs):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PYTHONPATH"))}
    return {
        **inherited,
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "KUBECONFIG": str(home / "no-kubeconfig"),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags_folder),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),  # Airflow 3.2 has no default for `dags test`.
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
    }


def _run(programs, arguments, environment, folder):
    command = [str(programs / "airflow"), *arguments]
    return subprocess.run(
        command, env=environment, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def _migrated_database():
    """Migrating takes ten seconds, so an empty database is made once for each version of Airflow."""
    cached = tools.cache_folder() / "test-databases" / f"airflow-{version('apache-airflow')}.db"
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
            home, programs = Path(folder), Path(sys.executable).parent
            done = _run(programs, ("db", "migrate"), _environment(home, home / "dags", programs), home)
            assert done.returncode == 0, done.stdout
            with contextlib.closing(sqlite3.connect(home / "airflow.db")) as database:
                database.execute("VACUUM INTO ?", (str(home / "whole.db"),))
            (home / "whole.db").replace(cached)
    return cached
