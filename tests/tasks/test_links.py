import pytest

from airflow_spark_lifecycle import links
from airflow_spark_lifecycle.kube.resources import Ref, labels_of
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef
from airflow_spark_lifecycle.sandbox.merge import merge
from tests.scenarios.jobs import Job, kubeflow
from tests.support.offline import KUBEFLOW
from tests.support.tasks import Log, Task
from tests.support.waiting import eventually

TARGET = ApplicationRef(KUBEFLOW, "jobs", "report")


@pytest.fixture
def configure(monkeypatch):
    def set_options(**options):
        for name, value in options.items():
            monkeypatch.setenv(f"AIRFLOW__SPARK_LIFECYCLE__{name.upper()}", value)

    return set_options


async def published(spark_application_id=None, ui_address=None):
    pushed, log = [], Log()
    publisher = links.Links(lambda *pair: pushed.append(pair), TaskLog(log))
    for _ in range(2):
        await publisher.follow(TARGET, spark_application_id, ui_address)
    assert len(pushed) == len(dict(pushed))
    return dict(pushed), log


async def test_templates_are_filled_with_quoted_values_once_they_are_known(configure):
    configure(spark_ui_url="https://ui.example/{namespace}/{name}/", history_server_url="https://history.example/")
    ui = {"spark_ui_url": "https://ui.example/jobs/report/"}

    assert (await published())[0] == ui
    assert (await published("a/b?c {name}", "http://ingress.example"))[0] == {
        **ui,
        "history_server_url": "https://history.example/history/a%2Fb%3Fc%20%7Bname%7D",
    }


@pytest.mark.parametrize(
    "address", ["javascript:alert(1)", "//ui.example", "ui.example", "http://a b", "http://", None]
)
async def test_only_web_addresses_become_links(address):
    assert (await published("spark-1", address))[0] == {}


@pytest.mark.parametrize(("template", "problem"), [("ftp://ui/{name}", "http://"), ("https://ui/{nam}", "{nam}")])
async def test_a_bad_template_is_reported_and_passed_over(configure, template, problem):
    configure(spark_ui_url=template)

    urls, log = await published(ui_address="http://ingress.example")

    assert urls == {"spark_ui_url": "http://ingress.example"}
    assert "[spark_lifecycle] spark_ui_url" in log
    assert problem in log


def test_a_link_that_cannot_be_stored_fails_nothing(configure):
    configure(spark_ui_url="https://ui.example/{name}")

    links.Links(lambda key, url: 1 / 0, TaskLog(log := Log())).publish(TARGET)

    assert "Could not store the link" in log


@pytest.mark.parametrize("deferrable", [False, True], ids=["blocking", "deferred"])
def test_both_links_are_there_while_the_job_runs(world, configure, monkeypatch, deferrable):
    configure(history_server_url="https://history.example")
    arguments = {"task_id": "job", "kubernetes_conn_id": world.connections["worker"], "deferrable": deferrable}
    task = Task(world, lambda: kubeflow.operator(world, Job(), **arguments))
    monkeypatch.setattr(links.XCom, "set", lambda key, value, **where: task.xcoms.update({key: value}))
    run = task.start()
    driver = world.running_driver()
    application = Ref.to(world.resource, world.application(lambda each: kubeflow.state(each) == "RUNNING"))
    ingress = {"status": {"driverInfo": {"webUIIngressAddress": "http://ingress.example/job"}}}
    world.run(merge(world.client, application, ingress, "status"))

    eventually(lambda: task.xcoms.get("spark_ui_url") == "http://ingress.example/job")
    assert task.xcoms["history_server_url"].endswith(f"/history/{labels_of(driver)['spark-app-selector']}")
    assert not run.is_over
    world.exit(driver, 0)
    run.result()
    assert links.SparkHistoryLink().get_link(run.operator, ti_key=None) == task.xcoms["history_server_url"]


@pytest.mark.parametrize("deferrable", [False, True], ids=["blocking", "deferred"])
@pytest.mark.parametrize("template", ["", "https://ui.example/{name}"], ids=["no link", "link"])
def test_the_log_names_the_ui_command_once_where_there_is_no_link(world, configure, monkeypatch, template, deferrable):
    configure(spark_ui_url=template)
    monkeypatch.setattr(links.XCom, "set", lambda key, value, **where: None)
    arguments = {"task_id": "job", "kubernetes_conn_id": world.connections["worker"], "deferrable": deferrable}
    run = (task := Task(world, lambda: kubeflow.operator(world, Job(), **arguments))).start()
    run.until_logged("is running on")
    world.exit(world.running_driver())
    run.result()

    command = f"spark-lifecycle ui {world.application()['metadata']['name']} -n {world.namespace}"
    assert str(task.log).count(command) == (0 if template else 1)
