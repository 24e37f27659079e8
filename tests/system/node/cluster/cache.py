"""Things that are built once and shared by every node on the machine."""

import fcntl
import hashlib
import logging
import shutil
from contextlib import contextmanager

from airflow_spark_lifecycle.sandbox import tools

log = logging.getLogger(__name__)


def cache_folder():
    return tools.cache_folder() / "test-node"


@contextmanager
def locked(name):
    """Keep every other thread and process that asks for this name waiting."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with open(cache_folder() / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name, inputs, build):
    """The folder that `build(folder)` filled for these inputs. A build that was interrupted starts over."""
    folder = cache_folder() / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    complete = folder / ".complete"
    with locked(name):
        if not complete.exists():
            log.info("Preparing %s in %s", name, folder)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            complete.touch()
    return folder
