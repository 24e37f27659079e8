"""4. Our finalizers hold nothing up for long."""

from airflow_spark_lifecycle.model import metadata_keys
from tests.simulation.checks.identity import excuses_for_an_unknown_job
from tests.simulation.checks.in_time import is_waited_for, require_within
from tests.simulation.cluster.store import deleting, finalizers, finished, label, uid_of

_LONGEST_STALL_SECONDS = 60


class NeverInTheWay:
    def __init__(self, world):
        self._world = world
        self._timed = set()
        world.store.listeners.append(self._notice)

    def _notice(self, change, obj, old, actor):
        world, uid = self._world, uid_of(obj)
        if uid in self._timed or not (self._is_in_the_way(obj) and world.is_tasks(obj)):
            return
        self._timed.add(uid)
        application = world.applications.of(label(obj, metadata_keys.SUBMISSION_LABEL))
        require_within(
            world,
            _LONGEST_STALL_SECONDS,
            "never in the way",
            f"A deleted {label(obj, metadata_keys.ROLE_LABEL) or obj['kind']} is still held.",
            is_undone=lambda: uid in world.store.by_uid and self._is_in_the_way(world.store.by_uid[uid]),
            is_attended=lambda: world.loop.now >= world.sweeper.down_until or is_waited_for(world, application),
            own_excuses=lambda: excuses_for_an_unknown_job(world, application),
        )

    def _is_in_the_way(self, obj):
        """An application is a record that a task may need, so only a namespace's deletion can't wait for it."""
        if not deleting(obj) or (obj["kind"] == "Pod" and not finished(obj) and obj["spec"].get("nodeName")):
            return False
        holds = {metadata_keys.DRIVER_FINALIZER, *[metadata_keys.APPLICATION_FINALIZER] * self._world.store.terminating}
        return not holds.isdisjoint(finalizers(obj))
