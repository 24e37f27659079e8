"""Kills every part of an Airflow that waits for 60 jobs, beside a second Airflow that runs the same DAG.

Airflow's intervals are its defaults, so it takes five minutes to notice a lost worker.
"""

import collections
import itertools
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support import tiers
from tests.support.sandbox import sandbox
from tests.support.world import driver_state
from tests.system.live import deployment
from tests.system.live.load import say
from tests.system.live.stage import Stage
from tests.system.live.task import ENDED, RUN_ID, LiveTask

_DAG_ID = "mixed"
_SETTINGS = dict.fromkeys(deployment.SHORT_INTERVALS)
_CLEAN_UP_SECONDS = 120
# Only there to turn a hang into a message.
_LIMIT_SECONDS = 1200


@dataclass
class Instance:
    """A task instance that waits for a job, in one of the two Airflows."""

    task: LiveTask
    map_index: int
    exit_code: int
    retries: int | None
    others: frozenset = frozenset()
    """The UIDs of the other Airflow's drivers."""

    def row(self):
        return self.task.row(self.map_index)

    def drivers(self):
        name = self.task.world.name + (f"-{self.map_index}-" if self.map_index >= 0 else "")
        named = (pod for pod in self.task.world.drivers() if pod["metadata"]["name"].startswith(name))
        return [pod for pod in named if pod["metadata"]["uid"] not in self.others]

    def running_drivers(self):
        present = self.task.world.pods.present
        return [pod for pod in self.drivers() if "running" in driver_state(pod) and pod["metadata"]["uid"] in present]

    def waits(self, after_try=0):
        row = self.row()
        is_waiting = (
            row["state"] == "deferred" if self.task.deferrable else row["state"] == "running" and row["pid"]
        ) and (self.task.deferrable or row["try_number"] > after_try)
        return is_waiting and "driver is ready" in self._log(row["try_number"])

    def end_job(self):
        for pod in self.running_drivers():
            if "exit" not in pod["metadata"].get("annotations", {}):
                self.task.world.exit(pod, self.exit_code)

    def verdict(self, was_killed):
        row, drivers = self.row(), self.drivers()
        codes = [driver_state(pod).get("terminated", {}).get("exitCode") for pod in drivers]
        is_out_of_retries = was_killed and self.retries is not None and row["try_number"] > self.retries
        if row["state"] == ("failed" if self.exit_code else "success") and codes == [self.exit_code]:
            return "ran once, and the task has its result"
        if (row["state"], codes, self.retries, len(self.task.plan)) == ("failed", [1, 1], 1, 1):
            return "failed, and ran again as retries=1 asks"
        if row["state"] == "failed" and is_out_of_retries and codes in ([143], [self.exit_code]):
            return f"ran once and {'was stopped' if codes == [143] else 'ended'}, and the task is out of retries"
        return f"WRONG: {self.task.task_id}[{self.map_index}] is {row}, and its drivers exited with {codes}"

    def _log(self, try_number):
        folder = f"map_index={self.map_index}/" if self.map_index >= 0 else ""
        return self.task.log(f"{folder}attempt={try_number}.*")


def _plan(stage):
    """Each mix of mode, backend, result and retries, as a task and as a sensor. A quarter of them mapped, too."""
    mixes = list(itertools.product((None, 0, 1), (False, True), (False, True), (0, 1)))
    for shape, some in (("task", mixes), ("sensor", mixes), ("mapped", [mixes[n] for n in (0, 7, 10, 13, 18, 20)])):
        for retries, deferrable, native, code in some:
            waiting = {"deferrable": deferrable, **({} if retries is None else {"retries": retries})}
            arguments = {"sensor": {**waiting, "attach_log": True}} if shape == "sensor" else waiting
            words = (shape, "deferred" if deferrable else "blocking", "native" if native else "kubeflow")
            task_id = f"{'-'.join(words)}-exit_{code}-retries_{retries}"
            task = stage.add_task(_DAG_ID, task_id, native=native, mapped=2 * (shape == "mapped"), **arguments)
            for index in (0, 1) if shape == "mapped" else (-1,):
                yield task, index, code, retries


def _until_all(instances, holds):
    """Asks each until it holds once."""
    left = list(instances)

    def rest():
        left[:] = [each for each in left if not holds(each)]
        time.sleep(1)
        return [each.task.task_id for each in left]

    instances[0].task.airflow.until(rest, lambda names: not names, seconds=_LIMIT_SECONDS)


def _start(planned, airflow, others=frozenset()):
    airflow.run_dag(_DAG_ID, RUN_ID)
    instances = [Instance(task.like(airflow=airflow), *rest, others) for task, *rest in planned]
    _until_all(instances, Instance.waits)
    return instances


def _uids(instances):
    return frozenset(pod["metadata"]["uid"] for each in instances for pod in each.drivers())


def _finish(instances):
    _until_all(instances, lambda each: each.row()["state"] in ENDED or each.end_job())


def _kill(airflow, instances):
    blocking = [each for each in instances if not each.task.deferrable]
    victims = [each for each in blocking if each.retries == 1][::2] + [each for each in blocking if not each.retries][
        ::3
    ]
    say(f"{len(victims)} workers get SIGKILL, which for some uses up a retry and for some the last try.")
    for each in victims:
        each.task.worker(each.map_index).kill()
    _until_all([each for each in victims if each.retries != 0], lambda each: each.waits(after_try=1))

    tries = {id(each): each.row()["try_number"] for each in instances}
    on_last_try = sum(each.row()["state"] == "running" and tries[id(each)] - 1 == each.retries for each in blocking)
    say(f"Every process of the first Airflow gets SIGKILL, with {on_last_try} workers on their last try.")
    airflow.kill_all()
    ending = [each for each in instances[::5] + instances[2::5] if each not in victims or each.retries != 0]
    _until_all(ending, lambda each: each.end_job() or not each.running_drivers())
    say(f"{len(ending)} jobs have ended meanwhile. It starts again.")
    airflow.start()
    _until_all(instances, lambda each: each.row()["state"] in ENDED or each.waits(after_try=tries[id(each)]))
    say("Each of its tasks has ended, or waits again.")


def _play(cluster, planned, first, second):
    theirs = _start(planned, second)
    ours = _start(planned, first, _uids(theirs))
    say(f"Each Airflow waits for {len(ours)} jobs.")
    _kill(first, ours)
    _finish(ours)
    ended = time.monotonic()
    _until_all(ours, lambda each: _uids([each]).isdisjoint(each.task.world.pods.present))
    say(f"Its tasks have ended, and its last driver went {(waited := time.monotonic() - ended):.0f} s later.")
    verdicts = {"first": [each.verdict(was_killed=not each.task.deferrable) for each in ours]}
    for each in theirs:
        each.others = _uids(ours)
    assert [each.task.task_id for each in theirs if not each.running_drivers()] == []
    say("Every job of the second Airflow still runs. Now they end.")
    _finish(theirs)
    ended = time.monotonic()
    left = cluster.leftovers_after(_CLEAN_UP_SECONDS)
    say(f"{time.monotonic() - ended:.0f} s after its last task, this is left in the cluster: {left or 'nothing'}.")
    verdicts["second"] = [each.verdict(was_killed=False) for each in theirs]
    for name, found in verdicts.items():
        for verdict, count in collections.Counter(found).most_common():
            say(f"The {name} Airflow: {count} x {verdict}.")
    assert not [each for found in verdicts.values() for each in found if each.startswith("WRONG")]
    assert waited < _CLEAN_UP_SECONDS
    assert not left
    ours[0].task.delete_namespace()
    ours[0].task.assert_namespace_goes()
    say("The namespace has been deleted. Every check passed.")


def main():
    home = Path(tempfile.mkdtemp(prefix="airflow-outage-"))
    print(f"The Airflows' homes, which stay if a check fails: {home}", flush=True)
    for name in ("first", "second"):
        (home / name).mkdir()
    with sandbox(controllers=["kubeflow"]) as cluster:
        stage = Stage(tiers.of_sandbox(cluster))
        planned = list(_plan(stage))
        with (
            stage.running(home / "first", _SETTINGS),
            stage.another_airflow(home / "second", stage.tasks, _SETTINGS) as second,
        ):
            _play(cluster, planned, stage.airflow, second)
    shutil.rmtree(home)


if __name__ == "__main__":
    main()
