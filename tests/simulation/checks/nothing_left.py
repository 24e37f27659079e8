"""3. No live pod, ownerless object or finalizer of ours stays."""

from airflow_spark_lifecycle.model import marks
from tests.simulation.cluster.store import deleting, finalizers, finished, label

_GUARANTEE = "nothing left"


class NothingLeft:
    def __init__(self, world):
        self._world = world

    def before_sweeping(self):
        """The sweeper is for when no code of the task runs again, and no licence to be careless."""
        world = self._world
        if leftovers := self._leftovers():
            last = world.task.workers[-1]
            was_deferred = type(last.error).__name__ == "TaskDeferred"
            triggerer_faults = {"kill triggerer", "freeze triggerer"} & set(world.struck)
            excuses = {
                "for the sweeper: the last worker was killed": last.was_killed or last.was_given_up_on,
                "for the sweeper: marked while none of the task's code ran": world.task.marked_unattended
                or (was_deferred and bool(triggerer_faults)),
                "for the sweeper: the API server was down during clean-up": world.network.longest_outage > 250,
                "for the sweeper: a try submitted after Airflow had given up on it": any(
                    each.by_zombie for each in world.applications.values()
                ),
                "for the sweeper: Airflow could not be reached": last.was_cut_off,
                "for the sweeper: the driver was born after clean-up had ended": all(map(self._is_late, leftovers)),
            }
            world.checks.report(_GUARANTEE, f"The task left {_describe(leftovers[0])}.", excuses)

    def after_sweeping(self):
        world = self._world
        if leftovers := [obj for obj in world.store.contents() if world.is_tasks(obj)]:
            world.checks.report(_GUARANTEE, f"The sweeper left {_describe(leftovers[0])}.")

    def _is_late(self, obj):
        world, submission = self._world, label(obj, marks.SUBMISSION_LABEL)
        drivers = (run for run in world.kubelet.drivers if run.submission == submission)
        return any(map(world.applications.was_born_after_clean_up, drivers))

    def _leftovers(self):
        return [obj for obj in self._world.store.contents() if self._world.is_tasks(obj) and self._is_leftover(obj)]

    def _is_leftover(self, obj):
        world = self._world
        if any(each.startswith(marks.PREFIX) for each in finalizers(obj)):
            return True
        if deleting(obj):
            return False  # Its node, or someone else's finalizer, holds it.
        is_kept = world.scenario.keep != "nothing" and (
            world.applications.of(label(obj, marks.SUBMISSION_LABEL)).deleted_at is None
        )
        if obj["kind"] == "Pod" and not finished(obj):
            return not (is_kept and label(obj, marks.ROLE_LABEL) == "executor")
        return not is_kept and not any(
            deleting(world.store.by_uid[owner["uid"]])
            for owner in obj["metadata"].get("ownerReferences", ())
            if owner["uid"] in world.store.by_uid
        )


def _describe(obj):
    held = " with our finalizer" * any(each.startswith(marks.PREFIX) for each in finalizers(obj))
    return f"a {label(obj, marks.ROLE_LABEL) or obj['kind']}{held}"
