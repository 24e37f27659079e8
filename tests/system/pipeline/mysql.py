"""A real MySQL on loopback, from conda-forge."""

import contextlib
import getpass
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

from airflow_spark_lifecycle.sandbox import tools
from airflow_spark_lifecycle.sandbox.programs import Programs
from airflow_spark_lifecycle.sandbox.reaper import Reaper

VERSION = "9.6.0"


@contextlib.contextmanager
def running(pair):
    """Yields the fields of a connection to it. It shows this certificate."""
    program = tools._installed(f"mysql-{VERSION}", [f"mysql-server=={VERSION}"]) / "bin" / "mysqld"
    folder, password = Path(tempfile.mkdtemp(prefix="mysql-")), secrets.token_hex(16)
    with Reaper(folder) as reaper, Programs(folder / "logs", reaper) as programs:
        mysqld = [program, "--no-defaults", f"--user={getpass.getuser()}", f"--datadir={folder / 'data'}"]
        (folder / "init.sql").write_text(f"ALTER USER root@localhost IDENTIFIED BY '{password}';\n")
        subprocess.run([*mysqld, "--initialize-insecure"], check=True, capture_output=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        mysqld += ["--bind-address=127.0.0.1", f"--port={port}", "--mysqlx=OFF", f"--socket={folder / 'socket'}"]
        mysqld += [f"--ssl-cert={pair.certificate}", f"--ssl-key={pair.key}", f"--init-file={folder / 'init.sql'}"]
        programs.start("mysql", mysqld, {})
        programs.wait_until(lambda: "ready for connections" in programs.log("mysql"), "MySQL")
        yield {"conn_type": "mysql", "host": "127.0.0.1", "port": port, "login": "root", "password": password}
