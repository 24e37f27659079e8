"""Fixtures for tests of real triggers, on staged jobs behind a proxy."""

import logging

import pytest

from airflow_spark_lifecycle.executors import stall_check
from airflow_spark_lifecycle.kube import backoff
from airflow_spark_lifecycle.sandbox.stand_in import client_for
from tests.support.log_files import Kubelet
from tests.support.proxy import FaultProxy
from tests.support.sandbox import new_namespace
from tests.support.stage import Stage
from tests.support.triggerer import Triggerer


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(backoff, "_FIRST_SECONDS", 0.005)
    # Most staged drivers have no executor, so a slow test would have their logs read, and its counts upset.
    monkeypatch.setattr(stall_check, "WARNING_SECONDS", 3600)


@pytest.fixture
async def stage(stand_ins, short_pauses):
    """Its client goes straight to the API server."""
    stage = Stage(client_for(str(stand_ins.kubeconfig)), new_namespace(stand_ins))
    await stage.add_node()
    yield stage
    await stage.client.close()


@pytest.fixture
def proxy(stand_ins, short_pauses):
    with FaultProxy(stand_ins.kubeconfig) as running:
        yield running


@pytest.fixture
def kubelet(proxy):
    return Kubelet(proxy)


@pytest.fixture
async def job(stage):
    return await stage.start("job")


@pytest.fixture
async def client(proxy):
    client = client_for(str(proxy.kubeconfig))
    yield client
    await client.close()


@pytest.fixture
async def triggerer(proxy, monkeypatch):
    triggerer, logger = Triggerer(monkeypatch), logging.getLogger("airflow_spark_lifecycle")
    triggerer.connect(proxy.kubeconfig)
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(triggerer)
    monkeypatch.setattr(logger, "propagate", False)
    yield triggerer
    await triggerer.stop()
    logger.removeHandler(triggerer)
    logger.setLevel(level)
