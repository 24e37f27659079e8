"""4. While a trigger, a worker or the sweeper runs, our finalizers hold nothing up for long."""

from airflow_spark_lifecycle.model import marks
from tests.simulation.cluster.store import deleting, finalizers, finished, label, uid_of

_LONGEST_STALL_SECONDS = 60
_STEP_SECONDS = 5


class NeverInTheWay:
    def __init__(self, world):
        self._world = world
        self._timed = set()
        world.store.listeners.append(self._notice)

    def _notice(self, change, obj, old, actor):
        if uid_of(obj) not in self._timed and self._is_in_the_way(obj):
            self._timed.add(uid_of(obj))
            self._world.loop.outside(_STEP_SECONDS, self._time, uid_of(obj), 0)

    def _is_in_the_way(self, obj):
        """An application is a record that a task may need, so only a namespace's deletion can't wait for it."""
        if not deleting(obj) or (obj["kind"] == "Pod" and not finished(obj) and obj["spec"].get("nodeName")):
            return False
        holds = {marks.DRIVER_FINALIZER, *[marks.APPLICATION_FINALIZER] * self._world.store.terminating}
        return not holds.isdisjoint(finalizers(obj))

    def _time(self, uid, stalled):
        world = self._world
        obj = world.store.by_uid.get(uid)
        if obj is None or not self._is_in_the_way(obj):
            self._timed.remove(uid)
        elif stalled >= _LONGEST_STALL_SECONDS:
            what = label(obj, marks.ROLE_LABEL) or obj["kind"]
            world.checks.report("never in the way", f"A deleted {what} was held for {stalled} s.")
        else:
            is_attended = world.loop.now > world.network.troubled_until and self._is_attended(obj)
            world.loop.outside(_STEP_SECONDS, self._time, uid, (stalled + _STEP_SECONDS) * is_attended)

    def _is_attended(self, obj):
        world, task = self._world, self._world.task
        has_trigger = task.deferral in task.triggerer.running and task.triggerer.process.running
        has_worker = task.worker is not None and task.worker.process.running
        waited_for = task.xcoms.get("spark_lifecycle_assignment", {}).get("submission")
        is_waited_for = (has_trigger or has_worker) and waited_for in (None, label(obj, marks.SUBMISSION_LABEL))
        return world.sweeper.is_running or is_waited_for
