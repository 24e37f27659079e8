"""Tries for a task whose `retries` nobody has set. They take over from a lost worker, and never run the job again."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from airflow_spark_lifecycle.compat import AirflowFailException, conf

SPARE_TRIES = 4
_DELAY = timedelta(seconds=5)


def spare_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments to add to a task's own and its `default_args`."""
    is_users_choice = (
        given.get("retries") is not None
        or given.get("retry_policy") is not None
        or not given.get("reattach_on_restart", True)
        or conf.getint("core", "default_task_retries", fallback=0)
    )
    if is_users_choice:
        return {}
    return {
        "retries": SPARE_TRIES,
        "retries_are_spare": True,
        **({} if "retry_delay" in given else {"retry_delay": _DELAY}),
    }


def spare_arguments_for_mapping(dag: Any, task_group: Any, own: Mapping[str, Any]) -> dict[str, Any]:
    # A mapped task's arguments don't tell, since Airflow has filled in its own defaults.
    defaults = (each.default_args for each in (task_group, dag) if each is not None)
    return spare_arguments(ChainMap(dict(own), own.get("default_args") or {}, *defaults))


def forbid_retry(error: BaseException) -> None:
    """Makes it an `AirflowFailException` too. It keeps its own type, which callbacks and alerts go by."""
    if not isinstance(error, AirflowFailException):
        kind = type(error)
        error.__class__ = type(kind.__name__, (kind, AirflowFailException), {"__module__": kind.__module__})
