"""Checks the subclasses that were written for `SparkKubernetesOperator` and `SparkKubernetesSensor`."""
