"""A manifest's podTemplateFile that is beside the DAG."""

import pytest
import yaml

from airflow_spark_lifecycle import ManifestError, SparkProfile
from airflow_spark_lifecycle.kube.resources import dig, finalizers_of
from airflow_spark_lifecycle.model import metadata_keys
from tests.support.manifests import K8S, driver_of, every_operator, submitted
from tests.support.offline import APACHE, KUBEFLOW
from tests.support.profiles import SPOT

FILE, CONTAINER = f"{K8S}.driver.podTemplateFile", f"{K8S}.driver.podTemplateContainerName"
PROFILE = SparkProfile(image="spark:4.0.1", tolerations=[SPOT], priority_class_name="low")
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"labels": {"team": "mine"}},
    "spec": {
        "priorityClassName": "urgent",
        "containers": [{"name": "proxy", "image": "proxy:1"}, {"name": "main", "workingDir": "/work"}],
    },
}


@every_operator
def test_the_driver_is_made_from_it_and_held_from_its_creation(api_version, dag, tmp_path):
    (tmp_path / "driver.yaml").write_text(yaml.safe_dump(POD))

    result = submitted(api_version, {"sparkConf": {FILE: "driver.yaml", CONTAINER: "main"}}, dag=dag, profile=PROFILE)

    pod = driver_of(result)
    assert metadata_keys.DRIVER_FINALIZER in finalizers_of(pod)
    assert pod["metadata"]["labels"]["team"] == "mine"
    assert (pod["spec"]["priorityClassName"], pod["spec"]["tolerations"][0]) == ("urgent", SPOT)
    sidecar, spark = pod["spec"]["containers"]
    assert (sidecar, spark["workingDir"], spark["args"][0]) == (POD["spec"]["containers"][0], "/work", "driver")
    assert FILE not in result.spec["sparkConf"]


def test_so_is_the_executors(dag, tmp_path):
    (tmp_path / "executor.yaml").write_text("spec: {hostNetwork: true}")

    result = submitted(KUBEFLOW, {"sparkConf": {f"{K8S}.executor.podTemplateFile": "executor.yaml"}}, dag=dag)

    containers = [{"name": "spark-kubernetes-executor"}]
    assert dig(result.spec, "executor", "template") == {"spec": {"hostNetwork": True, "containers": containers}}


@pytest.mark.parametrize("reference", ["/etc/spark/driver.yaml", "s3a://bucket/driver.yaml", "missing.yaml"])
def test_any_other_is_left_to_the_spark_operator(reference, dag):
    result = submitted(APACHE, {"sparkConf": {FILE: reference}}, dag=dag)

    assert (result.spec["sparkConf"][FILE], result.spec.get("driverSpec")) == (reference, None)


@pytest.mark.parametrize("text", ["[a, list]", "kind: Deployment", "spec: {containers: 3}", "a: [", ""])
def test_a_file_that_holds_no_pod_is_refused(text, dag, tmp_path):
    (tmp_path / "driver.yaml").write_text(text)

    with pytest.raises(ManifestError, match="podTemplateFile"):
        submitted(KUBEFLOW, {"sparkConf": {FILE: "driver.yaml"}}, dag=dag)
