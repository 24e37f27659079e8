import json
import os
import re
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from kubernetes.config import incluster_config

from airflow_spark_lifecycle.cli import connection
from airflow_spark_lifecycle.kube.resources import PODS, finalizers_of
from airflow_spark_lifecycle.model import metadata_keys
from tests.support.executor_pods import executor_pod
from tests.support.gateway import ANSWERS
from tests.support.proxy import FaultProxy, answer

COMMAND = [sys.executable, "-X", "importtime", str(Path(sys.executable).with_name("spark-lifecycle"))]


def imported(stderr):
    return set(re.findall(r"^import time:.*\| +(\w+)", stderr, re.MULTILINE))


def test_help_imports_nothing_heavy():
    done = subprocess.run([*COMMAND, "sweep", "--help"], capture_output=True, text=True, check=True)

    assert "--retention" in done.stdout
    assert "argparse" in imported(done.stderr)
    assert not imported(done.stderr) & {"airflow", "aiohttp", "kubernetes", "pendulum", "rich"}


def test_watch_works_without_airflow_and_ends_cleanly_on_sigterm(site, tmp_path):
    driver = site.running()
    command = [*COMMAND, "sweep", "--namespace", site.namespace, "--watch", "--json"]
    environment = {**os.environ, "KUBECONFIG": str(site.sweeper_kubeconfig)}
    with (
        (tmp_path / "stderr").open("w") as stderr,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=stderr) as process,
    ):
        try:
            site.delete(driver)
            told = json.loads(process.stdout.readline())
        finally:
            process.terminate()

    assert (told["action"], told["task"]["task_id"], process.returncode) == ("release", "job", 0)
    assert "airflow" not in imported((tmp_path / "stderr").read_text())


def test_sweep_tells_people_and_scripts_what_it_does(site, cli):
    site.running(deployment_id=site.name, execution_timeout=timedelta(microseconds=1))
    name, ours = site.application()["metadata"]["name"], ("--deployment-id", site.name)

    unnamed = cli("sweep", "-n", site.namespace, kubeconfig=site.sweeper_kubeconfig)
    assert unnamed.out == "Examined 0, done 0, failed 0. Left alone, as another Airflow's: 1.\n"

    everywhere = cli("sweep", "--all-namespaces", "--dry-run", "--json", *ours).json
    assert [each["action"] for each in everywhere["actions"] if each["name"] == name] == ["stop"]

    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        proxy.rule(answer(400, "the webhook says [bold]no"), verb="delete", times=None)
        refused = cli("sweep", "-n", site.namespace, *ours, kubeconfig=proxy.kubeconfig)
    assert (refused.code, "the webhook says [bold]no" in refused.out) == (1, True)

    done = cli("sweep", "-n", site.namespace, "--retention", "0", *ours, "--conn-id", site.connections["worker"])
    assert done.code == 0
    assert re.search(rf"{name} +stop +it is past its deadline +done", done.out)


def test_ls_shows_tasks_states_and_holds_and_users_text_stays_text(site, cli):
    run_id = "[bold]manual[/bold] :smile: \x1b[2J\nx"
    driver = site.running(run_id=run_id, wait_for_completion=False)
    name = site.application(lambda application: site.jobs.state(application) == "RUNNING")["metadata"]["name"]
    site.create(PODS, executor_pod(driver, 1, nodeSelector={"disk": "ssd"}))
    site.annotate(driver, {metadata_keys.EXECUTORS_ANNOTATION: '{"lost": {"oom_killed": 2, "evicted": 1}}'})

    _, row = cli("ls", "-n", site.namespace, kubeconfig=site.sweeper_kubeconfig).out.splitlines()
    (listed,) = cli("ls", "--json", "--conn-id", site.connections["worker"]).json

    assert re.split(r" {2,}", row)[:-1] == [
        site.namespace,
        name,
        "scenario.job",
        r"[bold]manual[/bold] :smile: \x1b[2J\nx",
        "RUNNING (handed over)",
        "1 unscheduled, 3 lost",
        "-",
        "application, driver",
    ]
    assert (listed["task"]["run_id"], listed["drivers"]) == (run_id, [driver["metadata"]["name"]])
    assert listed["executors"] == {"running": 0, "starting": 0, "unscheduled": 1, "lost": 3}


def test_in_a_pod_it_uses_the_pods_account(site, cli, monkeypatch, tmp_path):
    document = json.loads(site.sweeper_kubeconfig.read_text())
    cluster = document["clusters"][0]["cluster"]
    (tmp_path / "token").write_text(document["users"][0]["user"]["token"])
    (tmp_path / "namespace").write_text(site.namespace)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", cluster["certificate-authority"])
    monkeypatch.setattr(connection, "_POD_NAMESPACE_FILE", tmp_path / "namespace")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", urlsplit(cluster["server"]).hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(cluster["server"]).port))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG")

    assert cli("ls").out == f"Nothing of ours is in namespace {site.namespace}.\n"
    assert "there is no kubeconfig at" in cli("ls", kubeconfig=tmp_path / "mistyped").error_line


@pytest.mark.parametrize("command", ["ls", "sweep", "check"])
def test_a_gateways_404_is_an_error_and_not_an_empty_cluster(site, cli, monkeypatch, command):
    monkeypatch.setattr(connection, "_TIMEOUT_SECONDS", 0)
    with FaultProxy(site.sweeper_kubeconfig) as proxy:
        proxy.rule(ANSWERS["404-text"], times=None)
        error = cli(command, "-n", site.namespace, kubeconfig=proxy.kubeconfig).error_line
    assert "something in front of the API server answered: Not Found (HTTP 404)" in error


def test_errors_are_one_line(site, cli, tmp_path, monkeypatch):
    (tmp_path / "broken").write_text("users: [{token: hunter2")
    broken = cli("ls", kubeconfig=tmp_path / "broken").error_line
    assert "not valid YAML" in broken
    assert "hunter2" not in broken
    assert "no_such_connection" in cli("ls", "--conn-id", "no_such_connection").error_line

    monkeypatch.setattr(connection, "_TIMEOUT_SECONDS", 0)
    with FaultProxy(site.sweeper_kubeconfig) as proxy, proxy.down():
        assert "no answer from the API server" in cli("check", kubeconfig=proxy.kubeconfig).error_line
    nobody = site.sandbox.kubeconfig_for(site.namespace, "default")
    assert 'cannot list resource "pods"' in cli("sweep", "-A", kubeconfig=nobody).error_line


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((), "--namespace"),
        (("-n", "jobs", "-A"), "not allowed with"),
        (("-n", ""), "not a namespace"),
        (("-A", "--retention", "24"), "not a duration"),
        (("-A", "--retention=-1h"), "not a duration"),
    ],
)
def test_sweep_refuses_bad_arguments(cli, arguments, problem):
    result = cli("sweep", *arguments)

    assert (result.code, problem in result.err.splitlines()[-1]) == (2, True)


@pytest.mark.skipif(shutil.which("kubectl") is None and not os.environ.get("CI"), reason="KUBECTL IS NOT INSTALLED")
def test_the_manuals_one_line_release_takes_off_only_our_finalizers(site, tmp_path):
    driver = site.running()
    site.merge(driver, {"metadata": {"finalizers": [metadata_keys.DRIVER_FINALIZER, "example.com/theirs"]}})
    manual = (Path(__file__).parents[2] / "docs" / "guides" / "troubleshooting.md").read_text()
    line = next(line for line in manual.splitlines() if line.startswith("kubectl patch pod"))
    names = {"POD": driver["metadata"]["name"], "NS": site.namespace, "KUBECONFIG": str(site.sandbox.kubeconfig)}

    subprocess.run(["sh", "-c", line], env={**names, "PATH": os.environ["PATH"], "HOME": str(tmp_path)}, check=True)

    assert finalizers_of(site.reread(driver)) == ["example.com/theirs"]
