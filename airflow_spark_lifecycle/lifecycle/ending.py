"""What a task leaves of its application, by its role."""

from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.lifecycle.finalize import finalize, let_go
from airflow_spark_lifecycle.lifecycle.journal import Journal
from airflow_spark_lifecycle.model.assignment import Assignment, OnKill, Role


async def clean_up(client: Client, assignment: Assignment, journal: Journal, *, succeeded: bool) -> None:
    terms = assignment.terms
    if assignment.role is Role.OWNER:
        keep, owner = terms.keeps(succeeded), assignment.owner
        await finalize(client, assignment.target, journal, keep=keep, owner=owner, force=terms.force_delete)
    elif terms.hold:
        await let_go(client, assignment.target, journal)


async def clean_up_after_kill(client: Client, assignment: Assignment, journal: Journal) -> None:
    if assignment.role is Role.OWNER and assignment.on_kill is OnKill.LEAVE:
        return
    if assignment.on_kill is not OnKill.LEAVE:
        journal.warn(f"The task was killed. Stopping {assignment.target}.")
    if assignment.role is not Role.OWNER and assignment.on_kill is not OnKill.LEAVE:
        # Someone else's application is stopped if it runs, and otherwise left to them.
        await finalize(client, assignment.target, journal, keep=True)
    else:
        await clean_up(client, assignment, journal, succeeded=False)
