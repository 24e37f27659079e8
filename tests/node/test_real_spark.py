"""Real Airflow, Kubernetes and Spark, with the shipped Role and no stand-in."""

from pathlib import Path

import pytest

from airflow_spark_lifecycle.kube.resources import EVENTS, labels_of
from tests.scenarios.jobs import native
from tests.support.airflow_cli import AirflowCli
from tests.support.world import World

pytestmark = [pytest.mark.tiers("node"), pytest.mark.slow]


@pytest.fixture
def world(tier):
    if tier.node is None:
        pytest.skip("EXECUTORS NEED A REAL NODE: run with --tier node")
    world = World(tier, native)
    yield world
    world.close()


@pytest.mark.timeout(900)
def test_two_executors_blocking_deferred_and_decorated(world, tmp_path):
    kubeconfig = native.kubeconfig_of(world, "worker")
    airflow = AirflowCli(tmp_path, Path(__file__).parent / "dags", kubeconfig=kubeconfig, namespace=world.namespace)

    output = airflow.dags_test("real_spark", image=world.tier.spark_image, prefix=world.name)

    executors = {}
    for driver in world.drivers():
        owned = [
            pod["metadata"]["name"]
            for pod in world.pods.latest()
            if labels_of(pod)["spark-role"] == "executor"
            and pod["metadata"]["ownerReferences"][0]["uid"] == driver["metadata"]["uid"]
        ]
        assert len(owned) == 2
        executors[driver["metadata"]["name"].split("-")[1]] = sorted(owned)
    for pod in executors["blocking"] + executors["deferred"]:
        assert f"{pod} is present, with the secret." in output
    assert f"The function got 25 from {' and '.join(executors['function'])}." in output
    assert output.count("Pausing task as DEFERRED") == 2
    assert "sesame open"[::-1] not in output + str(world.pods.versions)
    drivers = {driver["metadata"]["uid"] for driver in world.drivers()}
    events = world.run(world.client.list(EVENTS, world.namespace))
    reasons = {event["reason"] for event in events if event["involvedObject"].get("uid") in drivers}
    assert "Started" in reasons
    assert "FailedMount" not in reasons
    world.assert_nothing_left(drivers=3)
