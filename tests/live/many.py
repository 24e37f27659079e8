"""Puts many deferred tasks through a live Airflow, all waiting at once: `python -m tests.live.many --tasks 200`."""

import argparse
import collections
import json
import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from tests.live import deployment, loop_probe
from tests.live.stage import connections
from tests.live.task import ENDED, RUN_ID
from tests.scenarios.jobs import Job, kubeflow
from tests.support import tiers
from tests.support.sandbox import sandbox
from tests.support.world import World, driver_state

DAG_ID = "many"
FAILING_EVERY = 10
SECONDS_PER_TASK = 10

# It sleeps in one read of a named pipe, which ends when the pipe is opened and closed from outside.
DRIVER = 'echo "driver of task {index}."; read _ < /gates/{index}; exit {code}'


def exit_code(index):
    return int(index % FAILING_EVERY == FAILING_EVERY - 1)


def plan(world, gates, count):
    mount = {"volumeMounts": [{"name": "gates", "mountPath": "/gates"}]}
    volume = {"volumes": [{"name": "gates", "hostPath": {"path": str(gates)}}]}
    manifests = []
    for index in range(count):
        os.mkfifo(gates / str(index))
        job = Job(DRIVER.format(index=index, code=exit_code(index)), container=mount, pod=volume)
        manifests.append(kubeflow.manifest(world, job))
    return {DAG_ID: [{"task_id": "job", "deferrable": True, "expand": {"template_spec": manifests}}]}


def play(airflow, world, gates, count):
    began, seconds = time.monotonic(), deployment.PATIENCE_SECONDS + SECONDS_PER_TASK * count

    def states():
        return collections.Counter(row["state"] for row in airflow.query("SELECT state FROM task_instance"))

    def followed():
        return sum("driver of task" in path.read_text() for path in (airflow.home / "logs").rglob("*.trigger.*"))

    airflow.run_dag(DAG_ID, RUN_ID)
    seen = airflow.until(states, lambda seen: seen["deferred"] == count or set(seen) & set(ENDED), seconds=seconds)
    assert seen == {"deferred": count}, seen
    airflow.until(followed, lambda logs: logs == count, seconds=seconds)
    airflow.until(lambda: len(airflow.deferrals_seen()) == count)
    assert sum("running" in driver_state(pod) for pod in world.drivers()) == count
    print(f"{time.monotonic() - began:4.0f} s: {count} tasks are deferred, each following its driver", flush=True)
    for gate in gates.iterdir():
        gate.write_text("")
    seen = airflow.until(states, lambda seen: set(seen) <= set(ENDED), seconds=seconds)
    print(f"{time.monotonic() - began:4.0f} s: {dict(seen)}", flush=True)


def check(airflow, world, count):
    rows = airflow.query("SELECT map_index, state FROM task_instance ORDER BY map_index")
    assert [row["state"] for row in rows] == ["failed" if exit_code(index) else "success" for index in range(count)]
    rows = airflow.query("SELECT value FROM xcom WHERE key='outcome' ORDER BY map_index")
    assert [json.loads(row["value"])["exit_code"] for row in rows] == [exit_code(index) for index in range(count)]
    assert len(world.drivers()) == count
    assert not airflow.until(world.leftovers, lambda left: not left)
    for path in (airflow.home / "logs").rglob("attempt=*"):
        log, index = path.read_text(), path.parent.name.removeprefix("map_index=")
        assert log.count("driver of task") == log.count(f"driver of task {index}."), path
        assert "so this worker does" not in log, path
    print(f"Every result is right, there were {count} drivers, and nothing is left.")

    warnings = airflow.console(airflow.triggerers[0]).count("async thread was blocked")
    steps = loop_probe.slow_steps(airflow.home)
    print(f"Airflow's blocked-loop warnings: {warnings}. Steps over {loop_probe.THRESHOLD_SECONDS} s: {steps}")
    assert not [step for step in steps if step["ours"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=200)
    count = parser.parse_args().tasks
    if not 1 <= count <= 1000:
        parser.error("--tasks must be from 1 to 1000, the capacity of one triggerer")
    home = Path(tempfile.mkdtemp(prefix="airflow-many-"))
    print(f"Airflow's home, which stays if a check fails: {home}", flush=True)
    (gates := home / "gates").mkdir()
    with sandbox(controllers=["kubeflow"]) as running:
        tier = tiers.of_sandbox(running)
        namespace, kubeconfigs = tier.open_namespace()
        world = World(replace(tier, namespace=namespace), kubeflow)
        settings = {"core.parallelism": 6}
        try:
            with deployment.running(
                home, plan(world, gates, count), connections(namespace, kubeconfigs), settings, probe_loop=True
            ) as airflow:
                play(airflow, world, gates, count)
                check(airflow, world, count)
        finally:
            world.close()
    shutil.rmtree(home)


if __name__ == "__main__":
    main()
