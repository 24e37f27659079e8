"""The operator for SparkApplications."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow_spark_lifecycle.backends.manifest import ManifestBlueprint
from airflow_spark_lifecycle.backends.registry import operator_for
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.hooks.connection import ClusterAddress
from airflow_spark_lifecycle.manifests import LoadedManifest, load_manifest
from airflow_spark_lifecycle.model.redaction import secrets_in
from airflow_spark_lifecycle.operators.base import Prepared, SubmittingOperator


class SparkApplicationOperator(SubmittingOperator):
    """Submits a SparkApplication, waits for it and cleans up. The manifest's `apiVersion` picks the Spark operator.

    :param application_file: the manifest: a path, inline YAML or JSON, or a dict. Templated.
    :param template_spec: the manifest as a dict, if there is no `application_file`. Templated.
    :param allow_unknown_fields: warn of a field that the cluster would drop, instead of failing.
    """

    template_fields: Sequence[str] = (*SubmittingOperator.template_fields, "application_file", "template_spec")
    # No template_ext: Airflow would take any value in a manifest that ends in .yaml for a file to read.

    def __init__(
        self,
        *,
        application_file: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        template_spec: Mapping[str, Any] | str | None = None,
        allow_unknown_fields: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.application_file = os.fspath(application_file) if isinstance(application_file, Path) else application_file
        self.template_spec = template_spec
        self.allow_unknown_fields = allow_unknown_fields
        self._loaded: LoadedManifest | None = None

    def edit_manifest(self, manifest: dict[str, Any], context: Any) -> dict[str, Any]:
        """Override this to change the manifest after it has been rendered, and before it is submitted."""
        return manifest

    def _prepare(self, context: Any) -> Prepared:
        loaded = self._loaded = self._load(context)
        for warning in loaded.warnings:
            self.log.warning("%s", warning)
        manifest = load_manifest(self.edit_manifest(loaded.body, context)).body
        backend, metadata = operator_for(manifest["apiVersion"]), manifest["metadata"]
        progress = backend.progress(manifest)
        if progress.never_ends and self.wait_for_completion:
            raise ManifestError(
                "spec.restartPolicy.type is Always, so the application would never end. "
                "Use OnFailure or Never, or set wait_for_completion=False."
            )
        if not self.wait_for_completion and self.hold_driver and backend.restarts(manifest):
            self.log.warning(
                "This application has a restart policy and is being handed over. Its driver can't restart until "
                "a sensor or `spark-lifecycle sweep --watch` releases it. Run one, or set hold_driver=False."
            )
        return Prepared(
            ManifestBlueprint(backend, manifest),
            metadata.get("name") or metadata.get("generateName"),
            metadata.get("namespace"),
            secrets_in(manifest),
            self.allow_unknown_fields,
        )

    def _address(self, context: Any) -> ClusterAddress:
        """The manifest's `kubernetes` block fills in what the arguments leave open."""
        address, loaded = super()._address(context), self._loaded
        from_block = loaded.connection if loaded else {}
        return replace(address, **{key: value for key, value in from_block.items() if getattr(address, key) is None})

    def _load(self, context: Any) -> LoadedManifest:
        source = self.application_file or self.template_spec
        if not source:
            raise ManifestError("Give the manifest as application_file or template_spec.")
        search_path = [self.dag.folder, *(self.dag.template_searchpath or ())] if self.has_dag() else []
        return load_manifest(
            source,
            search_path=[Path(folder) for folder in search_path],
            render=lambda text: str(self._text_environment().from_string(text).render(context)),
        )

    def _text_environment(self) -> Any:
        # A DAG that renders to native objects would turn a JSON file into Python's idea of it.
        return self.dag.get_template_env(force_sandboxed=True) if self.has_dag() else self.get_template_env()
