"""A real PostgreSQL on loopback, from conda-forge."""

import contextlib
import os
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg2

from airflow_spark_lifecycle.sandbox import tools
from airflow_spark_lifecycle.sandbox.programs import Programs
from airflow_spark_lifecycle.sandbox.reaper import Reaper

VERSION = "18.6"
# PostgreSQL won't run as root. In a user namespace it has another id, and can still read root's cache.
_NOT_ROOT = ["unshare", "--ipc", "--map-user=nobody", "--map-group=nogroup"] if os.geteuid() == 0 else []
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "dynamic_shared_memory_type": "mmap",
    "max_connections": 500,
    "fsync": "off",
}


class Postgres:
    def __init__(self, binaries, port, password):
        self._binaries = binaries
        self._server = f"postgres:{password}@127.0.0.1:{port}"

    def url(self, database="postgres", scheme="postgresql"):
        return f"{scheme}://{self._server}/{database}"

    @contextlib.contextmanager
    def cursor(self, database="postgres"):
        with contextlib.closing(psycopg2.connect(self.url(database))) as connection:
            connection.autocommit = True
            yield connection.cursor()

    def dump(self):
        return self._run("pg_dump")

    def restore(self, dump):
        self._run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", input=dump)

    def _run(self, program, *arguments, **options):
        command = [self._binaries / program, *arguments, self.url()]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, env={}, **options).stdout


@contextlib.contextmanager
def running():
    binaries = tools._installed(f"postgresql-{VERSION}", [f"postgresql=={VERSION}"]) / "bin"
    folder, password = Path(tempfile.mkdtemp(prefix="postgres-")), secrets.token_hex(16)
    with Reaper(folder) as reaper, Programs(folder / "logs", reaper) as programs:
        (folder / "password").write_text(password)
        options = [f"--pwfile={folder / 'password'}", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        initdb = [*_NOT_ROOT, binaries / "initdb", "--username=postgres", "--no-sync", *options, folder / "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        settings = (f"--{name}={value}" for name, value in {**_SETTINGS, "port": port}.items())
        programs.start("postgres", [*_NOT_ROOT, binaries / "postgres", "-D", folder / "data", *settings], {})
        programs.wait_until(lambda: "ready to accept connections" in programs.log("postgres"), "PostgreSQL")
        yield Postgres(binaries, port, password)
