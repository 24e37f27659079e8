"""What all the scenarios before have left in Airflow and in the cluster."""

import re

import pytest

from tests.support import tiers
from tests.system.live.task import messages


@pytest.fixture
def played(stage):
    if not stage.tasks:
        pytest.fail("These tests look at what the scenarios left. Select some scenarios too.")
    return stage


def test_each_log_has_its_own_drivers_lines_only(played):
    checked = 0
    for task in played.tasks:
        for path in task.log_files():
            index = path.parent.name.partition("map_index=")[2]
            drivers = set(re.findall(r"driver of (s[0-9a-f]{8}(?:-\d)?)", messages(path)))
            assert drivers <= {f"{task.world.name}-{index}" if index else task.world.name}, path
            others = [each.world.name for each in played.tasks if each is not task]
            assert not [name for name in others if name in path.read_text()], path
            checked += len(drivers)
    assert checked


def test_no_log_has_a_secret(played):
    paths = [path for folder in ("logs", "console") for path in (played.airflow.home / folder).rglob("*.log")]
    assert paths
    assert not [path for path in paths if any(secret in path.read_text() for secret in played.secrets)]


@pytest.mark.parametrize("table", ["xcom_v2", "task_state_store", "task_instance"])
def test_nothing_that_the_tasks_stored_has_a_secret(played, table):
    rows = played.airflow.query(f"SELECT * FROM {table}")
    assert rows
    assert not [row for row in rows if any(secret in str(row) for secret in played.secrets)]


def test_no_trigger_row_had_a_secret(played):
    rows = [row for task in played.tasks for row in task.trigger_rows]
    assert all("application_name" in row for row in rows)
    assert rows
    assert not [row for row in rows if any(secret in row for secret in played.secrets)]


def test_no_worker_had_to_wait_for_a_trigger(played):
    """It would hide a triggerer that can't do its work under the shipped Role."""
    with_roles = [task for task in played.tasks if task.world.namespace == played.namespace]
    assert not [task.task_id for task in with_roles if "so this worker does" in task.log()]


def test_the_cluster_is_empty(played):
    assert not tiers.sandbox_at(played.tier.kubeconfig.parent).leftovers_after(60)


def test_airflow_listens_on_loopback_only(stage):
    processes = [process for name in stage.airflow.processes for process in stage.airflow.family(name)]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
