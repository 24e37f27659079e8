"""Many deferred jobs, as one mapped task of a live Airflow whose triggerer has the loop probe."""

import collections
import contextlib
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.scenarios.jobs import Job, kubeflow
from tests.support import tiers
from tests.support.sandbox import sandbox
from tests.support.world import World
from tests.system.live import deployment, logs
from tests.system.live.stage import connections
from tests.system.live.task import ENDED, RUN_ID

WORKERS = 6
# Only there to turn a hang into a message.
LIMIT_SECONDS = 3600

_DAG_ID, _TASK_ID = "many", "job"


class Many:
    def __init__(self, airflow, world, count):
        self.airflow, self.world, self.count = airflow, world, count

    def rows(self):
        return self.airflow.task_instances()

    def states(self):
        return collections.Counter(row["state"] for row in self.rows())

    def log_files(self, index):
        return logs.files(self.airflow.log_folder(_DAG_ID, RUN_ID, _TASK_ID) / f"map_index={index}")

    def until(self, read, holds=bool):
        return self.airflow.until(read, holds, seconds=LIMIT_SECONDS)

    def await_first_lines(self):
        """Until every task is deferred, and has shown a numbered line."""
        seen = self.until(self.states, lambda seen: seen["deferred"] == self.count or set(seen) & set(ENDED))
        assert seen == {"deferred": self.count}, seen
        for index in range(self.count):
            self.airflow.until(lambda index=index: logs.numbers(*self.log_files(index)))

    def await_end(self):
        return self.until(self.states, lambda seen: seen.total() == self.count and set(seen) <= set(ENDED))


@contextlib.contextmanager
def running(scripts, *, as_admin=False, **arguments):
    """`scripts`: what each driver runs. `as_admin`: for an operator that needs more than the shipped Roles."""
    home = Path(tempfile.mkdtemp(prefix="airflow-many-"))
    print(f"Airflow's home, which stays if a check fails: {home}", flush=True)
    with sandbox(controllers=["kubeflow"]) as cluster:
        tier = tiers.of_sandbox(cluster)
        namespace, kubeconfigs = tier.open_namespace()
        accounts = connections(namespace, dict.fromkeys(kubeconfigs, tier.kubeconfig) if as_admin else kubeconfigs)
        with contextlib.closing(World(replace(tier, namespace=namespace), kubeflow)) as world:
            task = {"task_id": _TASK_ID, "namespace": namespace, "deferrable": True, "retries": 0, **arguments}
            manifests = [kubeflow.manifest(world, Job(script)) for script in scripts]
            plan = {_DAG_ID: [{**task, "expand_kwargs": [{"template_spec": each} for each in manifests]}]}
            freezes_heap = os.environ.get("AIRFLOW__SPARK_LIFECYCLE__FREEZE_TRIGGERER_HEAP", "False")
            settings = {"core.parallelism": WORKERS, "spark_lifecycle.freeze_triggerer_heap": freezes_heap}
            with deployment.running(home, plan, accounts, settings, in_triggerer="loop_probe") as airflow:
                airflow.run_dag(_DAG_ID, RUN_ID)
                yield Many(airflow, world, len(scripts))
    shutil.rmtree(home)


class Gate:
    """As text, a shell command that waits, at no cost, until the gate is opened."""

    def __init__(self, pipe, stack):
        self._pipe, self._stack = pipe, stack

    def __str__(self):
        return f": < {self._pipe}"

    def open(self):
        self._stack.callback(os.close, os.open(self._pipe, os.O_RDWR))


@contextlib.contextmanager
def gate():
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.mkfifo(pipe := Path(folder) / "gate")
        yield Gate(pipe, stack)
