"""The shipped manifests."""

import pytest

from airflow_spark_lifecycle.cli import roles
from airflow_spark_lifecycle.kube.resources import PODS
from airflow_spark_lifecycle.sandbox.stand_in import client_for
from scripts.update_deploy import updated
from tests.sweeper.site import DEPLOY, resource_of, shipped


@pytest.mark.parametrize("name", ["rbac.yaml", "driver.yaml", "sweeper.yaml"])
def test_the_rules_are_up_to_date(name):
    text = (DEPLOY / name).read_text()

    assert updated(text) == text, "Run scripts/update_deploy.py."
    assert updated(text.replace("[get, ", "[")) == text


@pytest.mark.parametrize("part", ["worker", "triggerer"])
def test_a_role_is_bound_to_the_charts_accounts(part):
    binding = shipped("rbac.yaml")["RoleBinding", f"spark-lifecycle-{part}"]

    assert binding["roleRef"]["name"] == f"spark-lifecycle-{part}"
    assert binding["subjects"] == [each.subject for each in roles.chart_accounts()[part]]


@pytest.mark.usefixtures("site")
async def test_the_deployment_is_valid_and_its_pod_is_admitted_to_its_restricted_namespace(stand_ins):
    deployment = shipped("sweeper.yaml")["Deployment", "spark-lifecycle-sweeper"]
    pod = {"metadata": {"name": "sweeper"}, "spec": deployment["spec"]["template"]["spec"]}
    client, query = client_for(str(stand_ins.kubeconfig)), {"dryRun": "All", "fieldValidation": "Strict"}
    try:
        await client.create(resource_of(deployment), "spark-lifecycle", deployment, query)
        admitted = await client.create(PODS, "spark-lifecycle", pod, query)
    finally:
        await client.close()

    assert admitted["spec"]["serviceAccountName"] == "spark-lifecycle-sweeper"
