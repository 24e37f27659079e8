"""One cluster for the whole run, shared by every xdist worker."""

import contextlib
import gc
import os
import sys
import tempfile
from functools import partial
from types import SimpleNamespace

import hypothesis
import pytest
import yaml

from tests.simulation.summary import pytest_terminal_summary  # noqa: F401
from tests.support import tiers

# Airflow's modules are many objects, which the default would have Python walk again and again.
gc.set_threshold(50_000, 20, 100)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# So that nobody's own installation or cluster is touched. It can't wait for `pytest_configure`: the conftest of a
# folder that is named on the command line imports Airflow before that.
for _name in [name for name in os.environ if name.startswith(("AIRFLOW_", "KUBERNETES_SERVICE_"))]:
    del os.environ[_name]
_HOME = tempfile.TemporaryDirectory(prefix="airflow-")
os.environ["AIRFLOW_HOME"] = _HOME.name
os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "False"
# No scheduler runs in this process, so no trigger has to wait for one. The live tests use the default.
os.environ["AIRFLOW__SPARK_LIFECYCLE__MIN_DEFERRAL_SECONDS"] = "0"

_RESOURCES = pytest.StashKey[contextlib.ExitStack]()
_STARTED = pytest.StashKey[dict]()
_SERVER_FIXTURES = {"stand_ins", "tier", "own_sandbox"}


def pytest_addoption(parser):
    group = parser.getgroup("tiers", "where the scenarios run")
    group.addoption("--tier", choices=("sandbox", "node", "cluster"), default="sandbox")
    group.addoption("--no-server", action="store_true", help="start no cluster, and leave out the tests that need one")
    group.addoption("--backends", help="comma-separated; by default all, or on a cluster those whose CRD it has")
    group.addoption("--namespace", help="on a cluster: the only namespace that the tests touch")
    group.addoption("--shell-image", default="busybox:stable", help="on a cluster: any image with sh, grep and sleep")
    group.addoption("--spark-image", default="spark:4.0.1-python3", help="on a cluster: a Spark image with Python")
    group.addoption("--service-account", help="on a cluster: the drivers' account, if not the operator's usual one")


def pytest_configure(config):
    resources = config.stash[_RESOURCES] = contextlib.ExitStack()
    config.stash[_STARTED] = dict(getattr(config, "workerinput", {}).get("started", {}))
    config.add_cleanup(resources.close)
    if config.option.tier == "cluster" and not (config.option.namespace and os.environ.get("KUBECONFIG")):
        raise pytest.UsageError("The cluster tier needs KUBECONFIG and a namespace: make test-cluster NAMESPACE=name")
    resources.enter_context(_HOME)
    if config.option.tier != "cluster":
        os.environ["KUBECONFIG"] = os.path.join(_HOME.name, "no-kubeconfig")


def pytest_collection_modifyitems(config, items):
    if config.option.no_server:
        config.hook.pytest_deselected(items=[item for item in items if _needs_server(item)])
        items[:] = [item for item in items if not _needs_server(item)]


def pytest_collection_finish():
    from kubernetes.config import kube_config  # It reads KUBECONFIG on import, so not before that is set.

    # A scenario loads a kubeconfig a dozen times, and the client's choice of parser is the slow one.
    kube_config.yaml = SimpleNamespace(**vars(yaml) | {"safe_load": partial(yaml.load, Loader=yaml.CSafeLoader)})
    gc.freeze()


def _needs_server(item):
    return not _SERVER_FIXTURES.isdisjoint(item.fixturenames)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    name = node.config.option.tier
    if not (node.config.option.no_server or tiers.unavailable_reason(name)):
        node.workerinput["started"] = {name: _started(node.config, name)}


def _started(config, name):
    started = config.stash[_STARTED]
    if name not in started:
        started[name] = config.stash[_RESOURCES].enter_context(tiers.start(name))
    return started[name]


@pytest.fixture(scope="session")
def stand_ins(pytestconfig):
    """A running sandbox, with its node and controllers."""
    return tiers.sandbox_at(_started(pytestconfig, "sandbox"))


@pytest.fixture(scope="session")
def own_sandbox():
    """A test or fixture that starts a sandbox by itself asks for this, so that `--no-server` leaves it out."""


@pytest.fixture(scope="session")
def tier(pytestconfig):
    name = pytestconfig.option.tier
    if reason := tiers.unavailable_reason(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"THE {name.upper()} TIER DID NOT RUN. {reason}")
    return tiers.describe(name, _started(pytestconfig, name), pytestconfig.option)


@pytest.fixture(autouse=True)
def _fresh_masker():
    """Each task has a process of its own, so one test's secrets must not be the next one's."""
    yield
    if "airflow_spark_lifecycle.compat" in sys.modules:
        from tests.support.tasks import forget_masked_secrets

        forget_masked_secrets()
