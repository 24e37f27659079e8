"""Fills in a native job from a profile."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow_spark_lifecycle.backends.native.conf import merged_conf
from airflow_spark_lifecycle.backends.native.job import SparkJob
from airflow_spark_lifecycle.backends.native.local_files import ship_local_files
from airflow_spark_lifecycle.backends.pod_templates import read_template
from airflow_spark_lifecycle.inputs import defaults
from airflow_spark_lifecycle.inputs.profile import SparkProfile
from airflow_spark_lifecycle.spark.properties import K8S, ROLES
from airflow_spark_lifecycle.spark.values import as_text_map


def with_profile(job: SparkJob, profile: SparkProfile, *, base: Path) -> SparkJob:
    """`job` has had its local files read, since its properties file and its pod templates beat the profile too."""
    conf = merged_conf(job)
    own = [*conf, *defaults.secret_properties(as_text_map("secret_env", job.secret_env))]
    for role in ROLES:
        own += defaults.set_by_template(role, _template(job, role), conf.get(_container_name_key(role)))
    conf |= defaults.missing_properties(profile, own)
    defaults.add_pull_secrets(profile, conf)
    # The profile's properties may name files on the worker as well.
    job = ship_local_files(replace(job, conf=conf), base=base)
    templates: dict[str, Any] = {}
    for role in ROLES:
        template = _template(job, role)
        if fields := defaults.missing_pod_fields(profile, template.get("spec")):
            defaults.add_to_template(template, fields, conf.get(_container_name_key(role), f"spark-kubernetes-{role}"))
            templates[f"{role}_pod_template"] = template
    return replace(job, **templates)


def _template(job: SparkJob, role: str) -> dict[str, Any]:
    argument = f"{role}_pod_template"
    return {} if (template := getattr(job, argument)) is None else read_template(argument, template, namespace=None)


def _container_name_key(role: str) -> str:
    return f"{K8S}.{role}.podTemplateContainerName"
