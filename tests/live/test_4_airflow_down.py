"""All of Airflow is down, and then comes back."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from airflow_spark_lifecycle.kube.resources import finalizers_of
from airflow_spark_lifecycle.kube.transport import Request
from airflow_spark_lifecycle.model import marks
from airflow_spark_lifecycle.sandbox.admin import Admin
from tests.live.deployment import PATIENCE_SECONDS
from tests.support import tiers
from tests.support.world import eventually

pytestmark = pytest.mark.task(deferrable=True)


def go_down(airflow):
    airflow.kill_all()


def come_back(airflow):
    airflow.start()


def install_sweeper_account(tier):
    """From the shipped manifest, without its Deployment. Gives a kubeconfig."""
    rbac, admin = "/apis/rbac.authorization.k8s.io/v1", Admin(tier.kubeconfig)
    shipped = {each["kind"]: each for each in yaml.safe_load_all(tiers.ROLES.with_name("sweeper.yaml").read_text())}
    account = shipped["ServiceAccount"]["metadata"]
    admin.create("/api/v1/namespaces", shipped["Namespace"])
    admin.create(f"/api/v1/namespaces/{account['namespace']}/serviceaccounts", shipped["ServiceAccount"])
    admin.create(f"{rbac}/clusterroles", shipped["ClusterRole"])
    admin.create(f"{rbac}/clusterrolebindings", shipped["ClusterRoleBinding"])
    return tiers.sandbox_at(tier.kubeconfig.parent).kubeconfig_for(account["namespace"], account["name"])


def sweep(kubeconfig):
    command = [Path(sys.executable).with_name("spark-lifecycle"), "sweep", "--all-namespaces", "--json"]
    environment = {"KUBECONFIG": str(kubeconfig), "HOME": str(kubeconfig.parent)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.task(own_namespace=True)
def test_the_sweeper_lets_a_deleted_namespace_go(task):
    world, admin = task.world, Admin(task.world.tier.kubeconfig)
    namespace, sweeper = f"/api/v1/namespaces/{world.namespace}", install_sweeper_account(world.tier)
    driver = task.waits()
    task.together(go_down)
    world.run(world.client.request(Request("DELETE", namespace)))
    world.ended_driver()
    world.application(lambda application: "deletionTimestamp" in application["metadata"])
    assert marks.DRIVER_FINALIZER in finalizers_of(world.reread(driver))
    assert world.name in json.dumps(sweep(sweeper))
    world.assert_nothing_left(drivers=1)
    task.together(come_back)
    eventually(lambda: not admin.answers(namespace))
    task.assert_ends("failed")


def test_a_job_in_another_namespace_lives(task):
    driver = task.waits()
    task.together(go_down)
    task.together(come_back)
    task.is_followed_by(triggerers=2)
    task.assert_job_lives(driver)
    task.world.exit(driver)
    task.assert_ends("success")
