"""Unquoted scalars take the type of their field, and keep their spelling as strings."""

import json
from pathlib import Path

import pytest
import yaml

from airflow_spark_lifecycle.manifests.loader import load_manifest

SHARED_CRDS = Path(__file__).parents[3] / "shared" / "crds"
KUBEFLOW, APACHE, STACKABLE = "sparkoperator.k8s.io/v1beta2", "spark.apache.org/v1", "spark.stackable.tech/v1alpha1"
POD = "{metadata: {labels: {mode: X}}, spec: {nodeSelector: {a: X}, containers: [{args: [X], env: [{value: X}]}]}}"
SPECS = {
    KUBEFLOW: "{sparkVersion: X, arguments: [X], sparkConf: {a.b: X}, driver: {coreLimit: X, template: POD}}",
    APACHE: "{driverArgs: [X], runtimeVersions: {sparkVersion: X}, driverSpec: {podTemplateSpec: POD}}",
    STACKABLE: "{args: [X], env: [{value: X}], driver: {configOverrides: {file: {key: X}}, podOverrides: POD}}",
}


def manifest(api_version, spec):
    return f"apiVersion: {api_version}\nkind: SparkApplication\nmetadata: {{labels: {{a: X}}}}\nspec: {spec}"


@pytest.mark.parametrize("api_version", SPECS)
@pytest.mark.parametrize(
    "spelling",
    ["3.10", "010", "0x1F", "1e3", "1.0e+3", "1_000", "no", "True", "12:30", "2026-01-31", ".inf", "-0", "="],
)
def test_spelling_is_kept(api_version, spelling):
    text = manifest(api_version, SPECS[api_version].replace("POD", POD))
    assert load_manifest(text.replace("X", spelling)).body == yaml.safe_load(text.replace("X", f'"{spelling}"'))


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_spelling_is_kept_in_json_and_in_a_repr(write):
    text = write({"apiVersion": KUBEFLOW, "kind": "SparkApplication", "spec": {"arguments": ["é", 1, True]}})
    arguments = load_manifest(text.replace(" 1,", " 3.10, 1e3, -7,")).body["spec"]["arguments"]
    assert arguments == ["é", "3.10", "1e3", "-7", "true"]


def test_numbers_and_flags_stay_what_they_are():
    spec = """
      sparkConf: {instances: &two 2}
      executor: {instances: *two, hostNetwork: yes, resources: {limits: {cpu: 0.50, gpu: 1}}}
      volumes: [{secret: {defaultMode: 0644, items: [{key: 1, mode: 0400}]}}]
      fieldOfANewerCrd: 3
    """
    assert json.dumps(load_manifest(manifest(KUBEFLOW, spec)).body["spec"]) == json.dumps(
        {
            "sparkConf": {"instances": "2"},
            "executor": {"instances": 2, "hostNetwork": True, "resources": {"limits": {"cpu": "0.50", "gpu": 1}}},
            "volumes": [{"secret": {"defaultMode": 0o644, "items": [{"key": "1", "mode": 0o400}]}}],
            "fieldOfANewerCrd": 3,
        }
    )


def test_a_templated_count_or_flag_gets_its_type():
    spec = """
      executor: {instances: "2", cores: 1.0, labels: {instances: "2"}}
      dynamicAllocation: {enabled: "False"}
    """
    assert json.dumps(load_manifest(manifest(KUBEFLOW, spec)).body["spec"]) == json.dumps(
        {
            "executor": {"instances": 2, "cores": 1, "labels": {"instances": "2"}},
            "dynamicAllocation": {"enabled": False},
        }
    )


def every_field(schema, samples):
    if schema.get("x-kubernetes-int-or-string"):
        return samples["int-or-string"]
    if schema.get("type") == "array":
        return [every_field(schema["items"], samples)]
    if schema.get("type") == "object":
        fields = dict(schema.get("properties", {}))
        if isinstance(schema.get("additionalProperties"), dict):
            fields["any.key"] = schema["additionalProperties"]
        return {name: every_field(field, samples) for name, field in fields.items()}
    return samples[schema["type"]]


@pytest.mark.skipif(not SHARED_CRDS.is_dir(), reason="the operators' CRDs are not in ../shared/crds")
@pytest.mark.parametrize("operator", ["kubeflow", "apache", "stackable"])
def test_every_field_of_the_real_crds_gets_its_type(operator):
    written = {"string": 1, "int-or-string": 0.5, "integer": 1, "number": 0.5, "boolean": True}
    wanted = {**written, "string": "1", "int-or-string": "0.5"}
    paths = SHARED_CRDS.glob(f"{operator}*.yaml")
    crds = [crd["spec"] for path in paths for crd in yaml.load_all(path.read_text(), yaml.CSafeLoader) if crd]
    versions = [
        (crd["group"], v) for crd in crds if crd["names"]["kind"] == "SparkApplication" for v in crd["versions"]
    ]
    assert versions
    for group, version in versions:
        schema = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
        head = {"apiVersion": f"{group}/{version['name']}", "kind": "SparkApplication"}
        loaded = load_manifest({**head, "spec": every_field(schema, written)})
        assert loaded.body["spec"] == every_field(schema, wanted)
