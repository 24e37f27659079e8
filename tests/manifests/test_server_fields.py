"""The output of `kubectl get -o yaml` can be submitted again."""

import yaml

from airflow_spark_lifecycle.manifests.loader import load_manifest

HEAD = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\n"
EXPORTED = """
metadata:
  name: report-x7k2p
  generateName: report-
  namespace: jobs
  uid: 0b1c
  resourceVersion: "812"
  generation: 2
  creationTimestamp: 2026-01-31T10:00:00Z
  deletionTimestamp: 2026-01-31T11:00:00Z
  managedFields: [{manager: kubectl, fieldsV1: {"f:spec": {}}}]
  ownerReferences: [{kind: ScheduledSparkApplication, name: report}]
  finalizers: [airflow-spark-lifecycle/application, foregroundDeletion]
  labels: {team: data, app.kubernetes.io/instance: jobs, airflow-spark-lifecycle/task: abc}
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: "{}"
    argocd.argoproj.io/tracking-id: jobs:report
    airflow-spark-lifecycle/outcome: "{}"
spec:
  sparkConf: {spark.kubernetes.driver.label.airflow-spark-lifecycle/task: abc, a: airflow-spark-lifecycle/b}
  driver:
    template: {metadata: {finalizers: [airflow-spark-lifecycle/driver, example.com/audit]}}
  executor:
    labels: {airflow-spark-lifecycle/task: abc}
    template: {metadata: {annotations: {airflow-spark-lifecycle/owner: abc}}}
  volumes: [{name: scratch, emptyDir: {}}]
status: {applicationState: {state: COMPLETED}}
"""
CLEAN = """
metadata: {name: report-x7k2p, namespace: jobs, labels: {team: data}}
spec:
  sparkConf: {a: airflow-spark-lifecycle/b}
  driver: {template: {metadata: {finalizers: [example.com/audit]}}}
  executor: {}
  volumes: [{name: scratch, emptyDir: {}}]
"""


def test_an_export_gives_the_clean_manifest():
    loaded = load_manifest(HEAD + EXPORTED)
    assert loaded.body == yaml.safe_load(HEAD + CLEAN)
    (warning,) = loaded.warnings
    assert "app.kubernetes.io/instance" in warning


def test_a_written_manifest_keeps_generate_name_and_the_instance_label():
    text = HEAD + "metadata: {generateName: report-, labels: {app.kubernetes.io/instance: a}}\nspec: {type: Python}"
    assert load_manifest(text).body == yaml.safe_load(text)


def test_a_written_finalizer_is_not_dropped_in_silence():
    loaded = load_manifest(HEAD + "metadata: {finalizers: [example.com/audit]}\nspec: {type: Python}")
    assert loaded.body["metadata"] == {}
    (warning,) = loaded.warnings
    assert "metadata.finalizers" in warning
