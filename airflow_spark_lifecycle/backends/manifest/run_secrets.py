"""The Secrets that an application owns: one with its secret values, and one with its shipped files.

Spark's own properties put both into the pods, so no webhook and no pod template is needed. That is why the files are
in a Secret too: Spark has no property that mounts a ConfigMap.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from airflow_spark_lifecycle.backends.manifest.editor import ManifestEditor
from airflow_spark_lifecycle.backends.manifest.move_secrets import move_secrets
from airflow_spark_lifecycle.backends.protocol import TrackingMetadata
from airflow_spark_lifecycle.backends.secret_draft import SecretDraft
from airflow_spark_lifecycle.backends.secret_values import SecretMover
from airflow_spark_lifecycle.inputs.worker_files import SHIPPED_FILES_DIR
from airflow_spark_lifecycle.kube.resources import Object
from airflow_spark_lifecycle.masking import REDACTION_REGEX, KnownSecrets
from airflow_spark_lifecycle.model import names
from airflow_spark_lifecycle.spark.values import check_env


@dataclass(frozen=True, slots=True, repr=False)
class RunSecrets:
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    known: KnownSecrets = field(default_factory=KnownSecrets)

    def add_to(self, editor: ManifestEditor, tracking: TrackingMetadata) -> list[Object]:
        """Returns the Secrets that the manifest now refers to. They also take the secrets that were in it."""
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
        editor.add_properties(properties)
        regex = editor.conf.get(REDACTION_REGEX)
        move_secrets(editor, SecretMover(variables, self.known, editor.spec, str(regex) if regex else None))
        secrets = (
            each.manifest({"namespace": tracking.namespace, "labels": dict(tracking.labels)})
            for each in (variables, files)
        )
        return list(filter(None, secrets))
