"""The operators' own example manifests, against their real CRDs. Both lie beside the checkout, if anywhere."""

import pytest
import yaml

from airflow_spark_lifecycle import ManifestError
from airflow_spark_lifecycle.backends.builder import SparkApplicationBuilder
from airflow_spark_lifecycle.backends.protocol import TrackingMetadata
from airflow_spark_lifecycle.backends.registry import operator_for
from airflow_spark_lifecycle.manifests.loader import load_manifest
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.sandbox.stand_in import client_for
from tests.support.sandbox import REAL_CRDS, VERSIONS

MANIFESTS = REAL_CRDS.parent / "manifests"
TRACKING = TrackingMetadata(
    "job", "default", "abc", {metadata_keys.SUBMISSION_LABEL: "abc"}, {metadata_keys.RECORD_ANNOTATION: "{}"}, hold=True
)

pytestmark = pytest.mark.skipif(
    not (MANIFESTS.is_dir() and REAL_CRDS.is_dir()), reason="THE OPERATORS' MANIFESTS AND CRDS ARE NOT IN ../shared"
)


def documents(operator, *, applications):
    paths = sorted((MANIFESTS / operator).rglob("*.yaml"))
    found = [(path, each) for path in paths for each in yaml.safe_load_all(path.read_text()) if each]
    return [(path, each) for path, each in found if (each.get("kind") == "SparkApplication") == applications]


def lost(theirs, ours, path=""):
    """The paths at which `ours` doesn't have what `theirs` has."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return [each for key, value in theirs.items() for each in lost(value, ours.get(key), f"{path}.{key}")]
    if isinstance(theirs, list) and isinstance(ours, list) and len(ours) >= len(theirs):
        return [each for index, value in enumerate(theirs) for each in lost(value, ours[index], f"{path}[{index}]")]
    return [] if theirs is None or str(theirs).lower() == str(ours).lower() else [path]


@pytest.fixture
async def client(stand_ins):
    client = client_for(str(stand_ins.kubeconfig))
    yield client
    await client.close()


@pytest.mark.parametrize("operator", VERSIONS)
async def test_applications_are_accepted_with_the_users_fields_intact(operator, client):
    examples = documents(operator, applications=True)
    assert examples
    for path, document in examples:
        backend = operator_for(document["apiVersion"])
        body = SparkApplicationBuilder(backend, load_manifest(document).body).build(TRACKING).body
        stored = await client.create(backend.resource, "default", body, {"dryRun": "All", "fieldValidation": "Strict"})

        assert lost(document["spec"], stored["spec"]) == [], path.name
        assert lost(body, stored) == [], path.name
        assert metadata_keys.DRIVER_FINALIZER in str(stored["spec"]), path.name


def test_other_kinds_are_refused_by_name():
    others = [each for operator in VERSIONS for _, each in documents(operator, applications=False)]
    assert others
    for document in others:
        with pytest.raises(ManifestError, match=f"must be SparkApplication, but is {document['kind']}"):
            load_manifest(document)
