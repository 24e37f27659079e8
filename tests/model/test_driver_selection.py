import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes import client

from airflow_spark_lifecycle import SparkApplicationHook
from airflow_spark_lifecycle.model.driver import select_driver
from tests.support.builders import driver, exited, pod

select = SparkApplicationHook.select_driver_pod
STATES = {
    "pending": ("Pending", {"waiting": {"reason": "ContainerCreating"}}),
    "running": ("Running", None),
    "succeeded": ("Succeeded", exited(0)),
    "succeeded, sidecar failed": ("Failed", exited(0)),
    "succeeded, sidecar lives": ("Running", exited(0)),
    "failed": ("Failed", exited(1)),
}
traits = st.tuples(st.booleans(), st.sampled_from(sorted(STATES)), st.integers(0, 2), st.sampled_from("abcdef"))


def build(terminating, state, created, name):
    phase, container = STATES[state]
    return pod(name, uid=name, created=created, phase=phase, state=container, deleted=99 if terminating else None)


@given(st.lists(traits, min_size=1, max_size=4, unique_by=lambda each: each[3]))
def test_the_same_driver_is_chosen_in_every_list_order(drivers):
    best = max(drivers, key=lambda d: (not d[0], d[1].startswith("succeeded"), d[1] == "running", d[2], d[3]))

    for order in itertools.permutations([build(*each) for each in drivers]):
        assert select(order)["metadata"]["name"] == best[3]


@pytest.mark.parametrize("form", ["model", "model as dict"])
def test_takes_the_clients_own_pods_and_returns_one_of_them(form):
    def typed(name, code, deleted=None):
        state = client.V1ContainerState(terminated=client.V1ContainerStateTerminated(exit_code=code))
        container = {"name": "spark-kubernetes-driver", "image": "", "image_id": "", "ready": False, "restart_count": 0}
        status = client.V1PodStatus(
            phase="Failed", container_statuses=[client.V1ContainerStatus(state=state, **container)]
        )
        built = client.V1Pod(metadata=client.V1ObjectMeta(name=name, deletion_timestamp=deleted), status=status)
        return built if form == "model" else built.to_dict()

    pods = [typed("a", 0), typed("b", 1), typed("c", 0, "2026-01-01T00:00:00Z")]

    assert select(pods) is pods[0]


def test_missing_parts_never_raise():
    sparse = [{}, {"metadata": None}, {"status": {"containerStatuses": [{}]}}, client.V1Pod()]
    running = {"status": {"phase": "Running"}}

    assert select([*sparse, running]) is running
    assert select(json.loads("[]")) is None


def test_the_current_attempt_comes_before_the_key():
    old, new = driver(uid="old", attempt="a1", state=exited(0)), driver(uid="new", attempt="a2")

    assert select_driver([old, new], "a2") is new
    assert select_driver([old, new], "not yet in any pod") is old
