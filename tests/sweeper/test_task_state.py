"""Whose job it is, by what Airflow's database says."""

from dataclasses import replace

import pytest

from airflow_spark_lifecycle.model.identity import TaskIdentity, TaskTry, TryToken, new_submission
from airflow_spark_lifecycle.model.task_variable import TaskVariable
from airflow_spark_lifecycle.model.wait_spec import Origin
from airflow_spark_lifecycle.sweeper.plan import NOT_OURS, STARTED_OVER, SweepTarget, TaskRow, task_state
from tests.support.builders import application, at

TASK = TaskIdentity("", "dag", "run", "task", -1, 1)
TRY = TaskTry(TASK, TryToken(1, at(1), run_started_at=at(0)))
FAILED = TaskRow("failed", 1, 1, at(0))
RECORDED = TaskVariable(TASK, try_ids=frozenset({TRY.id}))

# The try's id in the job's label, our Variable, the deployment id, the task's row, and the answer.
CASES = {
    "recorded": (TRY.id, RECORDED, "", FAILED, "failed"),
    "recorded, of a deleted run": (TRY.id, RECORDED, "", TaskRow("deleted"), "deleted"),
    "recorded, and cleared": (TRY.id, RECORDED, "", TaskRow("cleared", 1, 2, at(0)), STARTED_OVER),
    "recorded, and its run made anew": (TRY.id, RECORDED, "", TaskRow("up_for_retry", 1, 1, at(9)), STARTED_OVER),
    "recorded, and waiting for its retry": (TRY.id, RECORDED, "", TaskRow("scheduled", 2, 1, at(0)), "scheduled"),
    "another Airflow's": (TRY.id, None, "", FAILED, NOT_OURS),
    "another Airflow's, of a task that we ran too": ("f" * 16, RECORDED, "", FAILED, NOT_OURS),
    "with our deployment id": (TRY.id, None, "prod", FAILED, "failed"),
    "of the first release": (None, None, "", FAILED, "failed"),
    "of the first release in another Airflow": (None, None, "", replace(FAILED, run_started_at=at(2)), NOT_OURS),
    "of the first release, and a run that we lack": (None, None, "", TaskRow("deleted"), NOT_OURS),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@pytest.mark.parametrize("handed_over", [False, True])
def test_task_state(case, handed_over):
    try_id, variable, deployment_id, row, expected = case
    origin = Origin(TASK, handed_over=handed_over)
    found = replace(application(), submission=new_submission(try_id), origin=origin, try_token=TRY.try_token)

    state = task_state(SweepTarget(found.target, "label", found), deployment_id, variable, row)

    assert state == (None if handed_over and expected != NOT_OURS else expected)
