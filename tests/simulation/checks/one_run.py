"""2. Never two live drivers, no second run of a success, and no healthy job stopped."""

from airflow.providers.common.compat.sdk import AirflowTaskTimeout

from airflow_spark_lifecycle.model import marks
from tests.simulation.checks.true_outcome import hidden_success
from tests.simulation.cluster.operator import exit_code
from tests.simulation.cluster.store import deleting, finalizers, name_of
from tests.simulation.loop import Process

_GUARANTEE = "one run"
_DISABLING = {"kill worker", "freeze worker", "kill triggerer", "freeze triggerer", "api outage"}


class OneRun:
    def __init__(self, world):
        self._world = world

    def starting(self, run):
        world = self._world
        application = world.applications.of(run.submission)
        for other in world.kubelet.drivers:
            earlier = world.applications.of(other.submission)
            shared = {
                "the operator started a second driver": "second driver" in world.struck and earlier is application,
                "a try submitted after Airflow had given up on it": application.by_zombie or earlier.by_zombie,
            }
            if other is not run and other.live:
                excuses = {
                    **shared,
                    "the other driver was force-deleted": other.was_forced,
                    "the operator created a driver for an application that someone had deleted": any(
                        map(self._was_born_too_late, (run, other))
                    ),
                    "the driver was born after clean-up had ended": any(
                        map(world.applications.was_born_after_clean_up, (run, other))
                    ),
                }
                world.checks.report(_GUARANTEE, "Two drivers are live.", excuses)
            elif other.succeeded and earlier.max_tries == application.max_tries:
                excuses = {
                    **shared,
                    **hidden_success(world, other),
                    **self._reasons_to_rerun(earlier, application),
                    "the time limit passed first": application is not earlier and self._was_overdue(other, earlier),
                    "someone's edit made the operator submit twice": self._was_resubmitted(run, earlier, application),
                }
                world.checks.report(_GUARANTEE, "A job that had succeeded runs again.", excuses)

    def _reasons_to_rerun(self, earlier, application):
        scenario, struck, is_new = self._world.scenario, self._world.struck, application is not earlier
        return {
            "reattach_on_restart is off": is_new and not scenario.reattach,
            "no state store, and the try died after finalizing": (
                is_new and not scenario.has_state_store and _died(earlier.finalized_by)
            ),
            "a queue suspended and resumed the application while the task could not act": (
                not is_new and "suspend application" in struck and not _DISABLING.isdisjoint(struck)
            ),
            "the task was marked or cleared": earlier.max_tries in self._world.task.marked_at,
            "the try before ran out of time without having seen the success": isinstance(
                getattr(earlier.finalized_by, "error", None), AirflowTaskTimeout
            ),
        }

    def _was_overdue(self, run, application):
        limit, started_at = self._world.scenario.execution_timeout, self._world.task.try_started_at
        ended_at = self._world.loop.now if run.reported_at is None else run.reported_at
        was_stopped = application.deleted_at is not None and isinstance(application.deleted_by, Process)
        return was_stopped and limit is not None and ended_at > started_at[application.owning_try] + limit

    def _was_born_too_late(self, run):
        application = self._world.applications.of(run.submission)
        return application.deleted_by == "user" and run.created_at > application.deleted_at

    def _was_resubmitted(self, run, earlier, application):
        """By a spark-submit that was already under way when we deleted the application."""
        was_edited = not {"annotate application", "add foreign finalizer"}.isdisjoint(self._world.struck)
        is_late = application.deleted_at is not None and run.created_at > application.deleted_at
        return application is earlier and was_edited and is_late

    def stopping(self, run, actor):
        """A driver is being deleted."""
        world = self._world
        application = world.applications.of(run.submission)
        stopper = application.deleted_by if application.deleted_at is not None else actor
        if run.ended_at is not None or not isinstance(stopper, Process):
            return
        if not self._may_stop(run, application, world.actors[stopper]):
            world.checks.report(_GUARANTEE, "A healthy job was stopped.")

    def _may_stop(self, run, application, stopper):
        world, task, scenario = self._world, self._world.task, self._world.scenario
        siblings = [each for each in world.kubelet.drivers if each is not run]
        is_unwanted = application.max_tries in task.marked_at or task.has_ended or application.by_zombie
        # The limit that counts is that of the latest try which has taken the token.
        limit, started_at = scenario.execution_timeout, task.try_started_at[application.owning_try]
        is_overdue = limit is not None and world.loop.now >= started_at + limit - 1
        is_last_chance = stopper in task.workers and stopper.try_number > stopper.max_tries
        is_last_chance = is_last_chance and (stopper.was_told_to_end or stopper.was_cut_off)
        is_doomed = run.node_is_lost or run.behaviour.bad_image or world.store.terminating
        is_spare = any(each.succeeded or "second driver" in world.struck for each in siblings)
        gave_up = application.submission in world.operator.failed_submissions or world.network.longest_outage > 200
        return is_unwanted or is_overdue or is_last_chance or is_doomed or is_spare or gave_up or not scenario.reattach

    def edited_while_submitting(self, application, actor):
        # While we hold a driver that has the name, a second spark-submit can create nothing.
        driver = self._world.store.get("Pod", f"{name_of(application)}-driver")
        is_harmless = (
            driver is not None and exit_code(driver) is not None and marks.DRIVER_FINALIZER in finalizers(driver)
        )
        if isinstance(actor, Process) and not deleting(application) and not is_harmless:
            run = next((each for each in self._world.kubelet.drivers if each.pod is driver), None) if driver else None
            is_overdue = run is not None and run.deleted_at is not None and self._world.loop.now > run.deleted_at + 9
            excuses = {"a driver that never ran was released mid-submission": is_overdue and run.started_at is None}
            self._world.checks.report(_GUARANTEE, "Our edit made the operator submit twice.", excuses)


def _died(worker):
    """Before Airflow had taken its result."""
    return worker is not None and (worker.was_killed or worker.was_given_up_on)
