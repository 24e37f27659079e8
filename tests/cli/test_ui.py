"""Why `ui` can't open a Spark UI. Opening one needs a real kubelet, and is tested in `tests/system/node/`."""

import socket

import pytest

from airflow_spark_lifecycle import SparkProfile
from tests.scenarios.jobs import DRIVER, Job
from tests.sweeper.site import BACKENDS

UNSCHEDULABLE = Job(pod={"schedulingGates": [{"name": "queue"}]})


@pytest.fixture
def ui(cli, site):
    def run(name=None, *options, kubeconfig=site.sandbox.kubeconfig):
        name = name or site.application()["metadata"]["name"]
        return cli("ui", name, "-n", site.namespace, "--no-browser", *options, kubeconfig=kubeconfig).error_line

    return run


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_driver_is_found_by_its_application_or_its_own_name(ui, site):
    """The sandbox's node forwards no port, so the error says where the command wanted to go."""
    driver = site.running()["metadata"]["name"]

    assert f"Could not forward to port 4040 of {driver}: Handshake status 404" in ui()
    assert ui(driver) == ui()


def test_a_port_in_the_drivers_log_beats_the_declared_one(ui, site):
    said = "echo \"INFO Utils: Successfully started service 'SparkUI' on port 4041.\""
    site.running(Job(said + DRIVER.format(on_sigterm=143, last_words=":")))

    assert "port 4041 of" in ui()


def test_no_such_job(ui, site):
    assert f"Namespace {site.namespace} has no Spark application or driver called absent." in ui("absent")


def test_an_application_that_has_no_driver_yet(ui, site):
    site.submit(Job(faults={"paused": "true"}))

    assert "has no driver yet" in ui()


def test_a_driver_that_is_not_running_yet(ui, site):
    site.submit(UNSCHEDULABLE)
    site.driver()

    assert "is not running yet (SchedulingGated: queue)." in ui()


def test_a_driver_that_has_ended(ui, site):
    site.finished()

    assert "has ended, and its Spark UI with it" in ui()


@pytest.mark.parametrize(
    ("backend", "setting"), [("kubeflow", 'spec.sparkConf["spark.ui.enabled"]'), ("native", 'conf["spark.ui.enabled"]')]
)
def test_a_job_whose_ui_is_off(ui, site, setting):
    site.running(profile=SparkProfile(conf={"spark.ui.enabled": False}))

    assert f"has no Spark UI: {setting} is false." in ui()


def test_credentials_that_may_read_pods_and_no_more(ui, site):
    site.running()
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}]

    error = ui(kubeconfig=site.tier.add_account(site.namespace, "viewer", rules))

    assert f"need get and create on pods/portforward in namespace {site.namespace}." in error


def test_a_port_that_is_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]

        assert f"Can't listen on 127.0.0.1:{port}: Address already in use" in cli("ui", "a", "--port", port).error_line


@pytest.mark.parametrize("arguments", [["../secrets/a"], ["a", "--port", "65536"], ["a", "--port", "http"]])
def test_bad_arguments(cli, arguments):
    result = cli("ui", *arguments)

    assert (result.code, "is not a" in result.err) == (2, True)
