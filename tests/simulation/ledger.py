"""Who made and who removed each application of the task."""

import json
from dataclasses import dataclass

from airflow_spark_lifecycle.model import marks
from tests.simulation.cluster.store import deleting, finalizers, label, uid_of


@dataclass
class Entry:
    uid: str
    submission: str
    max_tries: int
    is_held: bool
    by_zombie: bool
    """Its try was no longer the task's."""
    owning_try: int = 0
    deleted_at: float | None = None
    deleted_by: object = None
    finalized_by: object = None
    """The worker that removed it, or marked it as kept."""


class Ledger(dict):
    """By UID."""

    def __init__(self, world):
        super().__init__()
        self._world = world
        world.store.listeners.append(self._notice)

    def of(self, submission):
        """The latest: a create whose reply was lost is sent again, and someone may have deleted the first by then."""
        return next(each for each in reversed(self.values()) if each.submission == submission)

    def was_born_after_clean_up(self, run):
        deleted_at = self.of(run.submission).deleted_at
        return deleted_at is not None and run.created_at > deleted_at + 15

    def _notice(self, change, obj, old, actor):
        world, annotations = self._world, obj["metadata"].get("annotations", {})
        if marks.ORIGIN_ANNOTATION not in annotations:
            return
        uid, is_gone, is_held = uid_of(obj), change == "DELETED", marks.APPLICATION_FINALIZER in finalizers(obj)
        worker = world.actors[actor] if world.actors.get(actor) in world.task.workers else None
        if change == "ADDED":
            self[uid] = Entry(uid, label(obj, marks.SUBMISSION_LABEL), worker.max_tries, is_held, not worker.is_current)
        entry = self[uid]
        if entry.deleted_at is None:
            entry.owning_try = max(entry.owning_try, json.loads(annotations[marks.OWNER_ANNOTATION])["try_number"])
            if is_gone or deleting(obj):
                entry.deleted_at, entry.deleted_by = world.loop.now, actor
        is_finalized = is_gone or (not is_held and (deleting(obj) or marks.FINALIZED_ANNOTATION in annotations))
        if is_finalized and entry.finalized_by is None:
            entry.finalized_by = worker
        if is_gone:
            world.reach("application gone")
