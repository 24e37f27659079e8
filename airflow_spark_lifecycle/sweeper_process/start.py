"""All that a scheduler or a triggerer does for the sweeper."""

import json
import os
import subprocess
import sys

from airflow import settings
from airflow.configuration import conf

from airflow_spark_lifecycle.provider_info import SECTION

# Python warns of a child process whose object is dropped.
_started: list[subprocess.Popen[str]] = []


def start(*, is_scheduler: bool) -> None:
    if _started or not conf.getboolean(SECTION, "sweeper", fallback=True):
        return
    command = [sys.executable, "-P", "-m", f"{__package__}.idle", "scheduler" if is_scheduler else "triggerer"]
    _started.append(process := subprocess.Popen([*command, str(os.getpid())], stdin=subprocess.PIPE, text=True))
    assert process.stdin is not None
    with process.stdin:  # Not an argument, since it has a password.
        print(json.dumps(settings.SQL_ALCHEMY_CONN), file=process.stdin)
