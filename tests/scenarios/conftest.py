"""A scenario is written once, and runs for every backend, blocking and deferred, on the tier that `--tier` names."""

import pkgutil
from functools import partial
from importlib import import_module

import pytest

from airflow_spark_lifecycle import (
    SparkApplicationSensor,
)
from airflow_spark_lifecycle.backends.registry import backend_for
from airflow_spark_lifecycle.kube.api_errors import NoSuchResource
from airflow_spark_lifecycle.sandbox.stand_in import client_for
from tests.scenarios import jobs
from tests.scenarios.jobs import Job, native
from tests.support import tasks
from tests.support.proxy import FaultProxy
from tests.support.tasks import Task
from tests.support.world import World

BACKENDS = {each.name: import_module(f"{jobs.__name__}.{each.name}") for each in pkgutil.iter_modules(jobs.__path__)}


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker
    if "backend" in metafunc.fixturenames:
        asked = (metafunc.config.option.backends or ",".join(BACKENDS)).split(",")
        only, needs = marker("backends"), marker("needs")
        names = [
            name
            for name in asked
            if (only is None or name in only.args) and (needs is None or set(needs.args) <= BACKENDS[name].CAN)
        ]
        metafunc.parametrize("backend", names)
    if "deferrable" in metafunc.fixturenames:
        modes = marker("modes").args if marker("modes") else ("blocking", "deferred")
        metafunc.parametrize("deferrable", [mode == "deferred" for mode in modes], ids=modes)


def pytest_collection_modifyitems(config, items):
    """A scenario that a tier can't stage is not part of that tier."""

    def is_staged(item):
        tiers, backend = item.get_closest_marker("tiers"), getattr(item, "callspec", None)
        has_no_backend = backend is not None and not isinstance(backend.params.get("backend", ""), str)
        return not has_no_backend and (tiers is None or config.option.tier in tiers.args)

    config.hook.pytest_deselected(items=[item for item in items if not is_staged(item)])
    items[:] = filter(is_staged, items)


@pytest.fixture
async def _served(tier, backend):
    if tier.namespace is None:
        return
    client, resource = client_for(str(tier.kubeconfig)), backend_for(BACKENDS[backend].API_VERSION).resource
    try:
        await client.list(resource, tier.namespace)
    except NoSuchResource:
        pytest.skip(f"THIS CLUSTER HAS NO {resource}")
    finally:
        await client.close()


@pytest.fixture
def world(tier, backend, _served, monkeypatch):
    tasks.stand_in_for_airflow(monkeypatch)
    world = World(tier, BACKENDS[backend])
    yield world
    for task in world.tasks:
        print(f"--- {task.task_id}\n{task.log}")
    world.close()


@pytest.fixture
def task_in(deferrable):
    """Makes a task that runs a `Job` in a world. Other arguments go to the operator."""

    def make(world, job=None, *, retries=0, map_index=-1, has_store=True, **arguments):
        defaults = {"task_id": "job", "kubernetes_conn_id": world.connections["worker"], "deferrable": deferrable}

        def build():
            return world.jobs.operator(world, job or Job(), **{**defaults, **arguments})

        return tasks.Task(world, build, retries=retries, map_index=map_index, has_store=has_store)

    return make


@pytest.fixture
def task(world, task_in):
    return partial(task_in, world)


@pytest.fixture
def sensor(world, deferrable):
    def make(name, retries=0, **arguments):
        if "operator" in world.jobs.CAN:
            subject = {"application_name": name, "api_version": world.jobs.API_VERSION}
        else:
            subject = {"driver_pod_name": name}
        defaults = {"task_id": "sensor", "kubernetes_conn_id": world.connections["worker"], "deferrable": deferrable}
        return Task(world, lambda: SparkApplicationSensor(**{**subject, **defaults, **arguments}), retries=retries)

    return make


@pytest.fixture
def proxy(world):
    """The worker's way to the cluster, with the shipped Role."""
    with FaultProxy(native.kubeconfig_of(world, "worker"), world.namespace) as proxy:
        world.connections["worker"] = world.connection("proxied", proxy.kubeconfig)
        yield proxy
