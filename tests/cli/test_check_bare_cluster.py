"""`check` in a cluster of its own, where no Spark operator runs and Airflow's Helm chart is installed."""

import signal
import subprocess
import sys

import pytest

from airflow_spark_lifecycle.cli.helm_chart import read_release
from tests.cli.findings import finding, statuses
from tests.support import tiers
from tests.support.sandbox import OWN_KUBEFLOW_CRD, control_plane, new_namespace
from tests.support.waiting import eventually
from tests.sweeper.site import resource_of, shipped


def rendered(release, executor, accounts=("scheduler", "worker", "triggerer")):
    """The labels and names that chart 1.18 gives its accounts and its scheduler."""
    prefix = release if "airflow" in release else f"{release}-airflow"

    def labels(component):
        return {"tier": "airflow", "release": release, "component": component}

    pod = {"serviceAccountName": f"{prefix}-scheduler", "containers": [{"name": "scheduler", "image": "airflow"}]}
    scheduler = {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet" if "Local" in executor else "Deployment",
        "metadata": {"name": f"{release}-scheduler", "labels": {**labels("scheduler"), "executor": executor}},
        "spec": {
            "selector": {"matchLabels": labels("scheduler")},
            "template": {"metadata": {"labels": labels("scheduler")}, "spec": pod},
        },
    }
    metadata = ({"name": f"{prefix}-{each}", "labels": labels(each)} for each in accounts)
    return [scheduler, *({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": each} for each in metadata)]


@pytest.mark.parametrize(
    ("executor", "accounts", "workers", "has_unknown_workers"),
    [
        ("CeleryExecutor", ("scheduler", "worker"), ["worker"], False),
        ("KubernetesExecutor", ("scheduler", "worker"), ["worker"], False),
        ("LocalExecutor", ("scheduler",), ["scheduler"], False),
        ("LocalExecutor-KubernetesExecutor", ("scheduler", "worker"), ["scheduler", "worker"], False),
        ("KubernetesExecutor", ("scheduler",), [], True),
        ("LocalExecutor-KubernetesExecutor", ("scheduler",), ["scheduler"], True),
    ],
)
def test_the_scheduler_counts_as_a_worker_only_where_it_runs_tasks(executor, accounts, workers, has_unknown_workers):
    release = read_release("data", "prod", rendered("prod", executor, accounts))

    assert [each.name for each in release.workers] == [f"prod-airflow-{each}" for each in workers]
    assert release.has_unknown_workers == has_unknown_workers


# In one worker, so that the cluster is started once.
pytestmark = pytest.mark.xdist_group("bare cluster")


@pytest.fixture(scope="module")
def bare(own_sandbox):
    with control_plane(crds=[OWN_KUBEFLOW_CRD]) as running:
        yield running


def apply(sandbox, namespace, documents):
    for each in documents:
        sandbox.admin.create(resource_of(each).path(namespace), each)


def install(sandbox, namespace, release, executor):
    sandbox.admin.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    apply(sandbox, namespace, rendered(release, executor))


def test_it_finds_the_charts_release_wherever_it_is(bare, cli):
    jobs = new_namespace(bare)
    apply(bare, jobs, shipped("rbac.yaml").values())

    def check(*arguments):
        return cli("check", "-n", jobs, "--json", *arguments, "--skip", "operator", kubeconfig=bare.kubeconfig)

    install(bare, "data", "prod", "CeleryExecutor")
    result = check()
    assert (result.code, statuses(result, "worker")) == (1, {"worker data/prod-airflow-worker": "failed"})

    install(bare, "lab", "test", "CeleryExecutor")
    result = check()
    assert result.code == 3
    assert "prod in namespace data, test in namespace lab" in finding(result, "worker")["detail"]

    install(bare, "airflow", "airflow", "LocalExecutor-CeleryExecutor")
    assert statuses(eventually(check, lambda result: result.code == 0)) == {
        "connection": "ok",
        "namespace": "ok",
        "CRDs": "ok",
        "operator sparkoperator.k8s.io": "skipped",
        "worker airflow/airflow-scheduler": "ok",
        "worker airflow/airflow-worker": "ok",
        "triggerer airflow/airflow-triggerer": "ok",
        f"driver {jobs}/spark": "ok",
        "sweeper airflow/airflow-scheduler": "warning",
    }
    assert statuses(check("--worker", "data/prod-airflow-worker"), "sweeper") == {
        "sweeper data/prod-airflow-scheduler": "failed"
    }


def test_a_crd_with_no_operator_fails_only_if_nothing_else_can_run(bare, cli):
    tier, jobs = tiers.of_sandbox(bare), new_namespace(bare)
    (airflow := tier.add_airflow()).allow(jobs)
    manifests_only = [each for each in tiers.rules_of("worker") if each["resources"] != ["services"]]

    def check(kubeconfig, *arguments):
        result = cli("check", "--json", "--timeout", "0", *arguments, kubeconfig=kubeconfig)
        return result.code, finding(result, "operator")["status"]

    assert check(airflow.kubeconfigs["worker"], "-n", jobs) == (0, "warning")
    narrow = tier.add_account(jobs, "worker", manifests_only)
    assert eventually(lambda: check(narrow), lambda found: found[1] != "skipped") == (1, "warning")
    # That namespace has no account for drivers.
    assert check(bare.kubeconfig, "-n", airflow.namespace, "--skip", "worker", "triggerer") == (1, "warning")
    assert bare.leftovers() == []


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_check_leaves_nothing(bare, monkeypatch, number):
    monkeypatch.setenv("KUBECONFIG", str(bare.kubeconfig))
    # A shell's background job starts with SIGINT ignored.
    program = (
        "import signal, sys; from airflow_spark_lifecycle.cli.main import main; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
    )
    with subprocess.Popen([sys.executable, "-c", program, "check", "--timeout", "4m"]) as process:
        eventually(bare.leftovers)
        process.send_signal(number)

    assert (process.returncode, bare.leftovers()) == (128 + number, [])
