import json
import logging
from dataclasses import dataclass

import pytest

from airflow_spark_lifecycle.cli.main import main
from tests.sweeper.conftest import backend, site

__all__ = ["backend", "site"]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error_line(self):
        assert (self.code, self.out, self.err.count("\n")) == (1, "", 1)
        return self.err


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, and undoes what it sets for the rest of its own."""
    kube_log = logging.getLogger("airflow_spark_lifecycle.kube")
    level = kube_log.level
    monkeypatch.setenv("_AIRFLOW_PROCESS_CONTEXT", "")

    def run(*arguments, kubeconfig=None):
        if kubeconfig is not None:
            monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        capsys.readouterr()
        try:
            code = main([str(each) for each in arguments])
        except SystemExit as stop:
            code = stop.code
        return Result(code, *capsys.readouterr())

    yield run
    kube_log.setLevel(level)
