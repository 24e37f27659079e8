"""The package is upgraded while a task is under way. `releases/` has what the earlier release had stored by then."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_spark_lifecycle.exceptions import SparkJobError
from airflow_spark_lifecycle.kube.resources import Request, annotations_of, dig
from airflow_spark_lifecycle.model.metadata_keys import OWNER_ANNOTATION
from tests.scenarios.conftest import BACKENDS
from tests.support import tasks
from tests.support.world import World

# The stored requests name the sandbox's image.
pytestmark = [pytest.mark.tiers("sandbox"), pytest.mark.modes("deferred")]

RELEASE = Path(__file__).parent / "releases" / "6408e31"
captured_to_the_end = pytest.mark.backends("kubeflow", "native")


class Capture:
    """One backend's file, with its namespace and UIDs replaced by those of this test as they become known."""

    def __init__(self, backend):
        self._text = (RELEASE / f"{backend}.json").read_text()

    def __getitem__(self, key):
        return json.loads(self._text)[key]

    def replace(self, old, new):
        self._text = self._text.replace(old, new)

    def send_requests(self, world, moment):
        for number in range(len(self[moment]["requests"])):
            sent = self[moment]["requests"][number]
            content_type = "application/json-patch+json" if sent["method"] == "PATCH" else "application/json"
            request = Request(sent["method"], sent["path"], sent["query"], sent["body"], content_type)
            answer = world.run(world.client.request(request))
            if "created_uid" in sent:
                self.replace(sent["created_uid"], answer["metadata"]["uid"])


@pytest.fixture
def capture(backend):
    return Capture(backend)


@pytest.fixture
def world(tier, backend, capture, monkeypatch):
    """Has the captured run id, from which the task's label is hashed, and the job that the earlier release started."""
    tasks.stand_in_for_airflow(monkeypatch)
    world = World(tier, BACKENDS[backend], name=capture["run_id"])
    capture.replace(capture["namespace"], world.namespace)
    capture.send_requests(world, "deferred")
    yield world
    world.close()


def resume(task, capture, event=None):
    """Goes on with the first try: from its stored trigger, or from the event if that has already fired."""
    deferred = capture["deferred"]
    trigger = SimpleNamespace(serialize=lambda: deferred["trigger"])
    task.store.update(deferred["task_state"])
    deferral = SimpleNamespace(trigger=trigger, method_name=deferred["method_name"])
    return task.start_deferred(deferral, deferred["xcoms"], event)


def retry(task, task_state):
    task.try_number = 1
    task.store.update(task_state)
    return task.start()


def succeed_under_the_earlier_trigger(world, capture):
    driver = world.running_driver()
    world.exit(driver)
    application = world.application(world.jobs.says_completed)
    capture.replace(capture["fired"]["driver_uid"], driver["metadata"]["uid"])
    if submission_id := capture["fired"]["submission_id"]:
        capture.replace(submission_id, dig(application, "status", "submissionID"))
    capture.send_requests(world, "fired")


def test_a_deferred_task_succeeds(world, task, capture):
    run = resume(task(retries=1), capture)
    driver = world.running_driver()
    run.until_logged("is running")

    world.exit(driver)

    assert run.result()["metadata"]["uid"] == world.application()["metadata"]["uid"]
    assert (run.event["status"], run.outcome["state"], run.outcome["exit_code"]) == ("success", "succeeded", 0)
    world.assert_nothing_left(drivers=1)


@captured_to_the_end
def test_a_deferred_task_fails_with_its_jobs_exit_code(world, task, capture):
    run = resume(task(retries=1), capture)

    world.exit(world.running_driver(), 3)

    assert isinstance(run.error(), SparkJobError)
    assert (run.event["status"], run.outcome["cause"], run.outcome["exit_code"]) == ("failed", "driver_failed", 3)
    world.assert_nothing_left(drivers=1)


@captured_to_the_end
def test_marking_a_deferred_task_failed_stops_its_job(world, task, capture):
    run = resume(task(retries=1), capture)
    run.until_logged("is running")

    run.kill("failed")

    world.assert_nothing_left(drivers=1)


def todays_xcoms(capture):
    """What the earlier release gave, with the keys that have been added since."""
    xcoms = capture["finished"]["xcoms"]
    outcome, returned = xcoms["outcome"] | {"launches": 1}, xcoms["return_value"] | {"launches": 1, "result": None}
    return xcoms | {"outcome": outcome, "return_value": returned}


@captured_to_the_end
def test_an_event_that_has_already_fired_gives_the_same_xcoms(world, task, capture):
    succeed_under_the_earlier_trigger(world, capture)

    run = resume(task(retries=1), capture, capture["fired"]["event"])

    assert run.result() == todays_xcoms(capture)["return_value"]
    assert run.ti.xcoms.items() >= todays_xcoms(capture).items()
    world.assert_nothing_left(drivers=1)


def test_a_retry_adopts_the_running_job(world, task, capture):
    driver = world.running_driver()

    run = retry(task(retries=1), capture["deferred"]["task_state"])
    world.application(lambda each: json.loads(annotations_of(each)[OWNER_ANNOTATION])["try_number"] == 2)
    world.exit(driver)

    assert run.result()["driver_pod"] == driver["metadata"]["name"]
    assert len(world.applications.latest()) == 1
    world.assert_nothing_left(drivers=1)


@captured_to_the_end
def test_a_retry_takes_the_saved_success_when_the_application_is_gone(world, task, capture):
    succeed_under_the_earlier_trigger(world, capture)
    world.remove(world.application())
    world.assert_nothing_left(drivers=1)

    run = retry(task(retries=1), capture["finished"]["task_state"])

    assert run.result() == todays_xcoms(capture)["return_value"]
    world.assert_nothing_left(drivers=1)
