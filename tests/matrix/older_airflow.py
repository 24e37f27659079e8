"""A pytest plugin with what the tasks harness needs on older Airflows."""

import threading

import pytest


class _Callers(threading.local):
    def __init__(self):
        self.callers = {}


@pytest.fixture(autouse=True)
def _execute_in_any_thread(monkeypatch):
    """Airflow 2 prepares its guard on `execute` only for the thread that imported it."""
    from airflow.providers.common.compat.sdk import BaseOperator

    guard = type(BaseOperator).__new__.__globals__["ExecutorSafeguard"]
    if hasattr(guard, "_sentinel"):
        monkeypatch.setattr(guard, "_sentinel", _Callers())
