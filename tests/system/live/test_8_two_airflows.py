"""Other Airflows, with no `deployment_id`, run the same DAGs under the same run id in the same namespace."""

import contextlib

import pytest

from tests.system.live.task import sweep

pytestmark = [pytest.mark.task(own_dag=True), pytest.mark.any_airflow]

with_either_database = pytest.mark.parametrize("database", ["new", "copied"])


@pytest.fixture(scope="module")
def others(stage, tmp_path_factory):
    """By their database. The copy is of all that the earlier modules have left."""
    tasks = [task for task in stage.tasks if task.dag_id.startswith("another_airflow")]
    with contextlib.ExitStack() as stack:
        yield {
            database: stack.enter_context(
                stage.another_airflow(tmp_path_factory.mktemp(database), tasks, {"core.parallelism": 4}, copy_of)
            )
            for database, copy_of in (("new", None), ("copied", stage.airflow))
        }


@with_either_database
def test_another_airflow_runs_and_stops_only_its_own_job(task, others, database):
    ours = task.waits()
    other = task.started(airflow=others[database])
    theirs = other.waits(driver=2)
    task.assert_job_lives(ours)
    other.worker().kill()
    other.waits(driver=2, try_number=2)
    other.mark("failed")
    other.airflow.until(lambda: task.world.reread(theirs), lambda pod: pod is None)
    task.assert_job_lives(ours)
    task.world.exit(ours)
    task.reaches("success")
    task.assert_jobs_go(drivers=2)


@with_either_database
def test_another_airflows_job_is_not_swept_for_a_task_that_has_ended_here(task, others, database):
    task.world.exit(task.waits())
    task.assert_ends("success")
    other = task.started(airflow=others[database])
    theirs = other.waits(driver=2)
    sweep(task.airflow)
    other.assert_job_lives(theirs)
    task.world.exit(theirs)
    other.assert_ends("success", drivers=2)
