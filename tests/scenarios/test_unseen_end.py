"""What a task that only reads makes of a deleted driver that exited 0."""

import pytest
import yaml

from airflow_spark_lifecycle import SparkApplicationSensor
from tests.scenarios.jobs import Job
from tests.support.tasks import Task
from tests.support.tiers import ROLES


@pytest.mark.tiers("sandbox")
@pytest.mark.backends("native")
@pytest.mark.modes("deferred")
def test_events_that_may_not_be_read_are_no_evidence(world, task):
    [role] = [each for each in yaml.safe_load_all(ROLES.read_text()) if each and "rules" in each][:1]
    rules = [rule for rule in role["rules"] if "events" not in rule["resources"]]
    connection = world.connection("blind", world.tier.add_account(world.namespace, "blind", rules))
    task(Job(on_sigterm=0)).start(paused=True)
    driver = world.running_driver()
    world.delete(driver)
    world.ended_driver()
    arguments = {"task_id": "sensor", "driver_pod_name": driver["metadata"]["name"], "kubernetes_conn_id": connection}
    sensor = Task(world, lambda: SparkApplicationSensor(**arguments))

    outcome = sensor.start().error().outcome

    assert (outcome["state"], outcome["cause"]) == ("lost", "end_unknown")
    assert "without its events" in sensor.log
