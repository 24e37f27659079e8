"""1. A try succeeds if, and only if, a driver exited 0 by itself."""

from airflow.providers.common.compat.sdk import AirflowTaskTimeout, TaskDeferred

from airflow_spark_lifecycle.errors import Superseded
from airflow_spark_lifecycle.exceptions import SparkTaskError
from airflow_spark_lifecycle.hooks.blocking import Interrupted
from airflow_spark_lifecycle.kube.client import DEFAULT_PATIENCE_SECONDS
from airflow_spark_lifecycle.kube.errors import Unavailable
from tests.simulation.airflow_model.worker import AirflowUnreachable
from tests.simulation.loop import Process

_GUARANTEE = "true outcome"


class TrueOutcome:
    def __init__(self, world):
        self._world = world

    def task_ended(self, worker, error):
        world = self._world
        if isinstance(error, TaskDeferred) or not worker.is_current or world.task.state != "running":
            return
        outcome = world.task.xcoms.get("outcome")
        if error is None:
            self._check_success(worker)
        elif error is worker.alarm:
            pass  # Airflow's own timer, in the middle of a submission or of a request to Airflow.
        elif isinstance(error, SparkTaskError | AirflowTaskTimeout) and outcome is not None:
            self._check_failure(worker, outcome)
        elif not (
            isinstance(error, AirflowUnreachable)
            or (isinstance(error, Interrupted) and worker.was_told_to_end)
            or (isinstance(error, Unavailable) and world.network.longest_outage >= DEFAULT_PATIENCE_SECONDS - 60)
        ):
            if isinstance(error, Superseded):
                world.checks.report(_GUARANTEE, "The latest try gave way to another.")
            else:
                world.checks.crashed(worker.process, error)

    def _drivers_since_clear(self, worker):
        world = self._world
        return [
            run for run in world.kubelet.drivers if world.applications.of(run.submission).max_tries == worker.max_tries
        ]

    def _check_success(self, worker):
        drivers = self._drivers_since_clear(worker)
        if not any(run.succeeded for run in drivers):
            trapped = [run for run in drivers if run.exit_code == 0]
            self._world.checks.report(
                _GUARANTEE,
                "The task succeeded, but no driver did.",
                {"a trapped SIGTERM left no evidence": any(map(self._left_no_evidence, trapped))},
            )

    def _left_no_evidence(self, run):
        """No `Killing` event, or no pod to find it by, unless we held the pod and so could have recorded its end."""
        return run.killing_event not in self._world.store.by_uid or (
            run.gone_at is not None and _is_unheld(self._world, run)
        )

    def _check_failure(self, worker, outcome):
        world, said = self._world, f"{outcome['state']} ({outcome['cause']})"
        assignment = world.task.xcoms.get("spark_lifecycle_assignment")
        if assignment is None:
            self._check_refusal(said)
            return
        application = world.applications[assignment["uid"]]
        drivers = [run for run in world.kubelet.drivers if run.submission == application.submission]
        if success := next((run for run in drivers if run.succeeded), None):
            excuses = hidden_success(world, success)
            excuses["no state store, and a try that was given up on finalized"] = (
                not world.scenario.has_state_store and getattr(application.finalized_by, "was_given_up_on", False)
            )
            excuses["the time limit passed first"] = outcome["cause"] == "execution_timeout" and (
                success.reported_at is None or success.reported_at > self._deadline(worker) - 1
            )
            excuses["the API server was down at the time limit"] = outcome[
                "cause"
            ] == "execution_timeout" and world.network.troubled_until > self._deadline(worker)
            world.checks.report(_GUARANTEE, f"The driver succeeded, but the task says {said}.", excuses)
        elif not self._has_reason_to_fail(worker, application, drivers, outcome):
            world.checks.report(_GUARANTEE, f"Nothing went wrong with the job, but the task says {said}.")

    def _deadline(self, worker):
        return self._world.task.try_started_at[worker.try_number] + self._world.scenario.execution_timeout

    def _has_reason_to_fail(self, worker, application, drivers, outcome):
        world = self._world
        is_overdue = world.scenario.execution_timeout is not None and world.loop.now >= self._deadline(worker) - 1
        if outcome["cause"] == "execution_timeout" or (is_overdue and isinstance(application.deleted_by, Process)):
            return is_overdue
        if application.deleted_by == "user" or application.submission in world.operator.failed_submissions:
            return True
        # An earlier try, or the sweeper for it, may have stopped the job. `OneRun` judges whether it had the right.
        stopper = world.actors.get(application.deleted_by)
        if stopper is not None and getattr(stopper, "try_number", 0) not in (None, worker.try_number):
            return True
        is_starved = outcome["state"] == "timed_out" and world.network.longest_outage > 200
        return is_starved or world.store.terminating or any(map(_came_to_grief, drivers))

    def _check_refusal(self, said):
        world = self._world
        is_blocked = any(run.node_is_lost for run in world.kubelet.drivers) or world.network.longest_outage > 50
        is_blocked |= world.scenario.exact_name and self._operator_keeps_the_name()
        if not (is_blocked or world.store.terminating or "create namesake" in world.struck):
            world.checks.report(_GUARANTEE, f"Nothing stood in the way of submitting, but the task says {said}.")

    def _operator_keeps_the_name(self):
        """A stalled operator doesn't take its own finalizer off a deleted application."""
        world = self._world
        present = (each for each in world.applications.values() if each.uid in world.store.by_uid)
        return any(each.deleted_at is not None and each.finalized_by is not None for each in present)


def hidden_success(world, run):
    """Why nobody can be expected to know that this driver succeeded."""
    was_deleted_first = run.deleted_at is not None and (run.reported_at is None or run.deleted_at < run.reported_at)
    application = world.applications.of(run.submission)
    return {
        "the application was deleted before the node had reported the exit": (
            application.deleted_at is not None and application.deleted_at < (run.reported_at or world.loop.now)
        ),
        "someone else deleted an application that we don't hold": (
            application.deleted_by in ("user", "operator") and not application.is_held and run.gone_at is not None
        ),
        "the namespace was deleted, and the sweeper let the record go": (
            world.store.terminating
            and world.scenario.sweeper != "at the end"
            and application.uid not in world.store.by_uid
        ),
        "the node never reported the exit": run.reported_at is None and run.node_is_lost,
        "the pod was deleted before the node had reported the exit": was_deleted_first,
        "the older of two live drivers ended as it was being dismissed": (
            "second driver" in world.struck and isinstance(run.deleted_by, Process) and _is_close(run)
        ),
        "a driver that could not be held was deleted": _is_unheld(world, run) and run.gone_at is not None,
    }


def _is_close(run):
    """The waiter chose from a view that did not show the exit yet."""
    return run.reported_at is not None and run.deleted_at < run.reported_at + 1


def _is_unheld(world, run):
    return not run.was_held and (not world.scenario.hold or world.scenario.drops_template)


def _came_to_grief(run):
    stopped_by_others = run.deleted_at is not None and not isinstance(run.deleted_by, Process)
    failed = bool(run.exit_code) and not run.was_signalled
    return failed or stopped_by_others or run.node_is_lost or run.behaviour.bad_image
