"""The Secrets that an application owns: one with its secret variables, and one with its shipped files.

Spark's own properties put both into the pods, so no webhook and no pod template is needed. That is why the files are
in a Secret too: Spark has no property that mounts a ConfigMap.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from airflow_spark_lifecycle.backends.native.application import SHIPPED_FILES_DIR
from airflow_spark_lifecycle.backends.native.draft import SecretDraft
from airflow_spark_lifecycle.backends.native.values import check_env
from airflow_spark_lifecycle.backends.protocol import TrackingMetadata
from airflow_spark_lifecycle.kube.resources import Object
from airflow_spark_lifecycle.model import names


@dataclass(frozen=True, slots=True, repr=False)
class RunSecrets:
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)

    def build(self, tracking: TrackingMetadata) -> tuple[list[Object], dict[str, str]]:
        """The Secrets, and the properties that refer to them."""
        variables = SecretDraft(f"spark-{tracking.submission}-secret")
        files = SecretDraft(names.files_secret(tracking.submission))
        properties = {}
        for name, value in self.variables.items():
            check_env(setting := f"secret_env[{name!r}]", name, value)
            variables.put(f"env.{name}", value, setting=setting)
            for role in ("driver", "executor"):
                properties[f"spark.kubernetes.{role}.secretKeyRef.{name}"] = f"{variables.name}:env.{name}"
        for name, content in self.files.items():
            files.put(name, content, setting=name)
            properties[f"spark.kubernetes.driver.secrets.{files.name}"] = SHIPPED_FILES_DIR
        secrets = (
            each.manifest({"namespace": tracking.namespace, "labels": dict(tracking.labels)})
            for each in (variables, files)
        )
        return list(filter(None, secrets)), properties
