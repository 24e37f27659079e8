"""Loaded into a triggerer, delays each of its transactions while a test asks for that.

Its supervisor reads 4 kB of the triggers' log between one round of queries and the next, so the log slows down too.
"""

import contextlib
import os
import tempfile
import time
from pathlib import Path

from sqlalchemy import event
from sqlalchemy.engine import Engine

FOLDER = "slow-database"
_DELAY_SECONDS = 0.1


def install():
    requests = Path(os.environ["AIRFLOW_HOME"], FOLDER)
    event.listen(Engine, "begin", lambda connection: os.listdir(requests) and time.sleep(_DELAY_SECONDS))


@contextlib.contextmanager
def slowed(airflow):
    with tempfile.NamedTemporaryFile(dir=airflow.home / FOLDER):
        yield
