"""Which tries are meant to share one job, and where the product can't tell."""

from airflow_spark_lifecycle.model.identity import try_id_of
from tests.simulation.airflow_model.database import read_variable
from tests.simulation.checks.excuses import Excuse


def is_same_job(world, one, other):
    return one is other or (world.scenario.reattach and one.is_of_same_clear(other))


def submitted_after_its_try(world, application):
    """Seconds."""
    return world.network.seconds_up(application.submitted_by.ended_at, application.created_at)


def excuses_for_a_new_job(world, application):
    """Why a later try may not have known of this application."""
    return {Excuse.SUBMITTED_AFTER_TRY_ENDED: submitted_after_its_try(world, application)}


def excuses_for_an_unknown_job(world, application):
    """Why no Variable may name it, so that the sweeper takes it for another Airflow's."""
    try_id, worker = try_id_of(application.submission), application.submitted_by.workers[-1]
    if any(try_id in read_variable(each).try_ids for each in world.airflow.variables.values()):
        return {}
    was_cut_short = worker.killed_at is not None or worker.cut_off_at is not None
    return {
        Excuse.OVERWRITTEN_AFTER_TRY_ENDED: 0 if try_id in world.airflow.overwritten_try_ids else None,
        Excuse.SUBMITTED_AFTER_TRY_ENDED: submitted_after_its_try(world, application) if was_cut_short else None,
    }


def excuses_for_an_old_job(world, earlier, later):
    """Why a try may take an application from before a clear for its own: Airflow has shown it no sign of the clear."""
    is_cleared_since = later.task is earlier.task and later.clears > earlier.clears
    is_hidden = is_cleared_since and later.max_tries == earlier.max_tries and not world.scenario.has_state_store
    return {Excuse.CLEAR_LOOKS_LIKE_RETRY: 0 if is_hidden else None}
