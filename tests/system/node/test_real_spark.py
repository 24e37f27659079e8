"""Real Airflow, Kubernetes and Spark, with the shipped Roles and no stand-in."""

import re
from collections import Counter
from pathlib import Path

import pytest

from airflow_spark_lifecycle.kube.resources import EVENTS
from tests.scenarios.jobs import native
from tests.support.airflow_cli import AirflowCli

pytestmark = [pytest.mark.tiers("node"), pytest.mark.slow]


@pytest.mark.timeout(900)
def test_two_executors_blocking_deferred_and_decorated(world, tmp_path):
    kubeconfig = native.kubeconfig_of(world, "worker")
    airflow = AirflowCli(tmp_path, Path(__file__).parent / "dags", kubeconfig=kubeconfig, namespace=world.namespace)

    output = airflow.dags_test("real_spark", image=world.tier.spark_image, prefix=world.name)

    print(output)
    answered = set(re.findall(r"([-\w]+-exec-\d+) is present, with the secret\.", output))
    answered |= set(re.search(r"The function got 25 from ([-\w]+) and ([-\w]+)\.", output).groups())
    # Spark replaces an executor that it loses, so a driver may have had more pods than those that answered.
    owners = Counter(
        pod["metadata"]["ownerReferences"][0]["name"]
        for pod in world.pods.latest()
        if pod["metadata"]["name"] in answered
    )
    assert owners == {driver["metadata"]["name"]: 2 for driver in world.drivers()}
    # Spark only logs some refusals, and goes on.
    assert re.findall(r".*(?:is forbidden|check account permissions).*", output) == []
    assert output.count("Pausing task as DEFERRED") == 2
    assert "sesame open"[::-1] not in output + str(world.pods.versions)
    drivers = {driver["metadata"]["uid"] for driver in world.drivers()}
    events = world.run(world.client.list(EVENTS, world.namespace))
    reasons = {event["reason"] for event in events if event["involvedObject"].get("uid") in drivers}
    assert "Started" in reasons
    assert "FailedMount" not in reasons
    world.assert_nothing_left(drivers=3)
