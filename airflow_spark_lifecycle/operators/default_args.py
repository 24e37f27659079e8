"""`image` and `files` in `default_args`. Other operators have arguments of those names, and may be the ones meant."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def replacing_warning(argument: str, replaced: str) -> str:
    return (
        f"{argument} comes from default_args, and replaces {replaced}. "
        f"If it is meant for other tasks, give this one {argument}=None."
    )


def files_warning(mail_task_id: str | None) -> str:
    if mail_task_id is None:
        return "files comes from default_args, and goes to the job. If it is for other tasks, give this one files=None."
    return (
        f"Ignoring files in default_args: they are the attachments of task {mail_task_id}. "
        "If the job needs them too, give this task a list of its own."
    )


def task_that_mails(files: Any, tasks: Iterable[Any]) -> str | None:
    """The id of an EmailOperator that attaches these files. It is known by name, as its provider may be missing."""
    for task in tasks:
        is_mapped = hasattr(task, "partial_kwargs")
        classes = getattr(task.operator_class if is_mapped else type(task), "__mro__", ())
        if any(each.__name__ == "EmailOperator" for each in classes):
            # A mapped task gets its default_args only when it runs.
            attached = task.partial_kwargs.get("files", files) if is_mapped else getattr(task, "files", None)
            if attached is files:
                return str(task.task_id)
    return None
