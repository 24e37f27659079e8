"""The `{spark: ..., kubernetes: ...}` form and `container_resources`, beside SparkKubernetesOperator's own result."""

import copy

import pytest
from airflow.providers.cncf.kubernetes.operators.custom_object_launcher import CustomObjectLauncher
from kubernetes.client import ApiClient, V1EnvVar

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.manifests.loader import load_manifest

EMPTY_BLOCK = {
    "env_vars": [],
    "env_from": [],
    "from_env_config_map": [],
    "from_env_secret": [],
    "config_map_mounts": {},
    "volumes": [],
    "volume_mounts": [],
    "image_pull_secrets": "",
    "affinity": {},
    "tolerations": [],
    "node_selector": {},
}
FULL_BLOCK = {
    **EMPTY_BLOCK,
    "env_vars": {"STAGE": "test"},
    "env_from": [{"prefix": "A_", "secretRef": {"name": "a"}}],
    "from_env_config_map": ["settings"],
    "from_env_secret": ["keys"],
    "config_map_mounts": {"rules": "/etc/rules"},
    "volumes": [{"name": "scratch", "emptyDir": {}}],
    "volume_mounts": [{"name": "scratch", "mountPath": "/scratch"}],
    "affinity": {"nodeAffinity": {}},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "node_selector": {"pool": "spark"},
}
OWN_FIELDS = {"env": [{"name": "OWN", "value": "1"}], "tolerations": [{"key": "own"}]}


def template(pod, block=None, **spec):
    application = {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": "report", "namespace": "jobs"},
        "spec": {"driver": copy.deepcopy(pod), "executor": copy.deepcopy(pod), **spec},
    }
    return {"spark": application, "kubernetes": block or {}}


def peer_body(source):
    launcher = CustomObjectLauncher("report", "jobs", None, None, template_body=copy.deepcopy(source))
    body = ApiClient().sanitize_for_serialization(launcher.body)
    body["spec"].pop("labels", None)  # The API server drops it.
    return body


@pytest.mark.parametrize(
    "block", [EMPTY_BLOCK, FULL_BLOCK, {**FULL_BLOCK, "env_vars": [V1EnvVar(name="A", value="b")]}]
)
def test_the_block_gives_the_peers_result(block):
    source = template(OWN_FIELDS, block, labels={"team": "data"})
    loaded = load_manifest(source)
    assert loaded.body == peer_body(source)
    assert loaded.warnings == tuple(
        f"spec.{role}.tolerations is replaced by the kubernetes block" for role in ("driver", "executor")
    )


@pytest.mark.parametrize(
    "resources",
    [
        {"cpu": {"request": 2, "limit": 3}, "memory": {"request": "1Gi", "limit": "4Gi"}},
        {"cpu": {"request": "1.5", "limit": "1500m"}, "memory": {"limit": "512m"}},
        {"cpu": {"request": 0.5, "limit": 0.5}, "memory": {"limit": "1.5G"}},
        {"gpu": {"name": "nvidia.com/gpu", "quantity": "2"}},
        {"gpu": {"name": None, "quantity": 0}, "cpu": {"request": None, "limit": None}, "memory": {"limit": None}},
    ],
)
def test_container_resources_give_the_peers_result(resources):
    source = template({"cores": 4, "container_resources": resources})
    assert load_manifest(source).body == load_manifest(source["spark"]).body == peer_body(source)


def test_what_the_peer_cannot_take():
    block = {"env_vars": [{"name": "N", "value": 1}], "image_pull_secrets": "a, b"}
    source = template({"labels": {"own": "a"}}, block, dynamicAllocation={"enabled": True, "minExecutors": 0})
    source["spark"]["spec"]["executor"] = {"container_resources": {"memory": {"limit": "1400Mi"}}}
    assert load_manifest(source).body["spec"] == {
        "driver": {"labels": {"own": "a"}, "env": [{"name": "N", "value": "1"}]},
        "executor": {"memory": "1000m", "env": [{"name": "N", "value": "1"}]},
        "dynamicAllocation": {"enabled": True, "minExecutors": 0},
        "imagePullSecrets": ["a", "b"],
    }


def test_the_connection_and_keys_without_effect():
    block = {"in_cluster": "False", "kube_config_file": "/kube/config", "cluster_context": None, "conn_id": "other"}
    loaded = load_manifest(template({}, block))
    assert loaded.connection == {"in_cluster": False, "config_file": "/kube/config"}
    assert loaded.warnings == ("kubernetes.conn_id has no effect",)


def test_api_group_and_version_stand_for_api_version():
    source = template({})
    source["spark"] |= {"apiVersion": None, "apiGroup": "sparkoperator.k8s.io", "version": "v1beta2"}
    assert load_manifest(source).body == template({})["spark"]


def test_another_operator_takes_the_connection_only():
    source = template({}, {**EMPTY_BLOCK, "in_cluster": True})
    source["spark"]["apiVersion"] = "spark.apache.org/v1"
    loaded = load_manifest(source)
    assert (loaded.body, loaded.connection) == (source["spark"], {"in_cluster": True})
    source["kubernetes"]["node_selector"] = {"pool": "spark"}
    with pytest.raises(ManifestError, match=r"kubernetes\.node_selector: works only with"):
        load_manifest(source)


@pytest.mark.parametrize(
    ("pod", "block", "expected"),
    [
        ({"container_resources": {"memory": {"limit": 512}}}, {}, "memory.limit: must be an amount with a unit"),
        ({"container_resources": {"cpu": {"request": "two"}}}, {}, "cpu.request: must be a number"),
        ({}, {"env_vars": ["A=b"]}, "kubernetes.env_vars: must be a mapping"),
        ({}, {"volumes": {"name": "a"}}, "kubernetes.volumes: must be a list"),
        ({}, {"in_cluster": "maybe"}, "kubernetes.in_cluster: must be true or false"),
    ],
)
def test_refusals(pod, block, expected):
    with pytest.raises(ManifestError, match=expected):
        load_manifest(template(pod, block))
