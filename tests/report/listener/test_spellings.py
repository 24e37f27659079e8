"""Advice on executors names the field that a Spark operator would put over the property."""

import pytest

from airflow_spark_lifecycle.backends.registry import NATIVE, OPERATORS

KUBEFLOW, APACHE, STACKABLE = OPERATORS


@pytest.mark.parametrize(
    ("backend", "instances", "cores"),
    [
        (KUBEFLOW, "spec.executor.instances", "spec.executor.cores"),
        (APACHE, 'spec.sparkConf["spark.executor.instances"]', 'spec.sparkConf["spark.executor.cores"]'),
        (STACKABLE, "spec.executor.replicas", "spec.executor.config.resources.cpu.max"),
        (NATIVE, "num_executors (spark.executor.instances)", "executor_cores (spark.executor.cores)"),
    ],
)
def test_the_number_of_executors_and_their_cores(backend, instances, cores):
    assert backend.where_to_set(None, "executor_instances") == instances
    assert backend.where_to_set(None, "executor_cores") == cores


def test_a_heap_is_not_put_into_stackables_limit_for_the_whole_pod():
    assert STACKABLE.where_to_set(None, "executor_memory") == 'spec.sparkConf["spark.executor.memory"]'


def test_kubeflows_dynamic_allocation_block_counts_only_if_it_is_enabled_itself():
    conf = {"sparkConf": {"spark.dynamicAllocation.enabled": "true"}}
    block = {"dynamicAllocation": {"enabled": True, "minExecutors": 0}}

    def least(spec):
        return KUBEFLOW.read_setting({"spec": spec}, "min_executors")

    assert least(conf).name == 'spec.sparkConf["spark.dynamicAllocation.minExecutors"]'
    assert str(least(conf | block)) == "spec.dynamicAllocation.minExecutors, now 0"
