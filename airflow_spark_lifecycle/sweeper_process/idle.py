"""Waits for a task's Variable, and then runs the sweeper. It doesn't load Airflow, so that waiting costs little."""

import json
import os
import subprocess
import sys
import time

import sqlalchemy
from sqlalchemy import column, func
from sqlalchemy.pool import NullPool

from airflow_spark_lifecycle.model.metadata_keys import KEPT_OUTCOME_DESCRIPTION, VARIABLE_PREFIX
from airflow_spark_lifecycle.sweeper_process.parent import follow_parent

_PAUSE_SECONDS, _PAUSE_AFTER_CRASH_SECONDS = 10, 30
UNREACHABLE_KEY = "spark_lifecycle_sweeper_problem"
"""It exists while the scheduler's sweeper can't reach a namespace. A triggerer's then sweeps too."""
IS_OF_A_TASK = column("key").startswith(VARIABLE_PREFIX)
IS_ACTIVE = IS_OF_A_TASK & ~func.coalesce(column("description"), "").startswith(KEPT_OUTCOME_DESCRIPTION)


def main(component: str, parent: str) -> None:
    follow_parent(int(parent))
    os.nice(5)
    url, key = json.loads(input()), sqlalchemy.table("variable", column("key")).c.key
    query = sqlalchemy.select(key).where(IS_ACTIVE if component == "scheduler" else key == UNREACHABLE_KEY)
    has_connected = False
    while True:
        try:
            with sqlalchemy.create_engine(url, poolclass=NullPool).connect() as connection:
                is_needed, has_connected = connection.execute(query.limit(1)).first() is not None, True
        except Exception:
            # It may take Airflow's own set-up to connect, as with a token for a password. Otherwise it is an outage.
            is_needed = not has_connected
        command = [sys.executable, "-P", "-m", f"{__package__}.sweep", component, str(os.getpid())]
        has_crashed = is_needed and subprocess.call(command, stdin=subprocess.DEVNULL) != 0
        time.sleep(_PAUSE_AFTER_CRASH_SECONDS if has_crashed else _PAUSE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
