"""Advice names a setting as its backend spells it, with the value that counts."""

import pytest

from airflow_spark_lifecycle.backends.registry import NATIVE, OPERATORS
from airflow_spark_lifecycle.spark.settings import PROPERTIES

KUBEFLOW, APACHE, STACKABLE = OPERATORS
CONF = {"sparkConf": {"spark.executor.memory": "3g"}}
LIMIT = {"executor": {"config": {"resources": {"memory": {"limit": "2Gi"}}}}}


@pytest.mark.parametrize(
    ("backend", "spec", "text"),
    [
        (KUBEFLOW, {}, "spec.executor.memory, which is not set (by default 1g)"),
        (KUBEFLOW, CONF, 'spec.sparkConf["spark.executor.memory"], now 3g'),
        (KUBEFLOW, {**CONF, "executor": {"memory": "2g"}}, "spec.executor.memory, now 2g"),
        (APACHE, CONF, 'spec.sparkConf["spark.executor.memory"], now 3g'),
        (STACKABLE, {}, "spec.executor.config.resources.memory.limit, which is not set"),
        (STACKABLE, LIMIT, "spec.executor.config.resources.memory.limit, now 2Gi"),
        (STACKABLE, {**CONF, **LIMIT}, 'spec.sparkConf["spark.executor.memory"], now 3g'),
        (NATIVE, {}, "executor_memory (spark.executor.memory)"),
    ],
)
def test_the_executors_memory(backend, spec, text):
    assert str(backend.read_setting({"spec": spec}, "executor_memory")) == text


@pytest.mark.parametrize("backend", [*OPERATORS, NATIVE], ids=lambda backend: type(backend).__name__)
def test_every_setting_has_a_name_and_no_value_once_the_application_is_gone(backend):
    settings = [backend.read_setting(None, name) for name in PROPERTIES]

    assert [each for each in settings if each.value is not None or "None" in each.name] == []


def test_a_list_of_addresses_is_not_repeated():
    spec = {"deps": {"jars": ["https://etl:hunter2@repository.invalid/a.jar"]}}

    assert str(KUBEFLOW.read_setting({"spec": spec}, "jars")) == "spec.deps.jars"
