import pytest

from airflow_spark_lifecycle import clock
from tests.support import tasks
from tests.sweeper.site import Site


@pytest.fixture
def backend():
    return "kubeflow"


@pytest.fixture
def site(stand_ins, backend, monkeypatch):
    tasks.stand_in_for_airflow(monkeypatch)
    site = Site(stand_ins, backend)
    yield site
    site.close()


@pytest.fixture
def later(monkeypatch):
    """Sets this process's wall clock ahead of the cluster's, by so many seconds."""
    true_now = clock.now
    return lambda seconds: monkeypatch.setattr(clock, "now", lambda: true_now().add(seconds=seconds))
