"""The Apache operator's manifest."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_spark_lifecycle.backends.manifest.editor import ManifestEditor
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.kube.resources import Object
from airflow_spark_lifecycle.spark.properties import K8S, split

_PY_FILES = "spark.submit.pyFiles"
# In the order in which the operator looks for the main file.
_MAIN_FIELDS = ("jars", "pyFiles", "sparkRFiles")


class ApacheEditor(ManifestEditor):
    """In `spec.pyFiles` the main file may be followed by others, which count unless `spec.sparkConf` has a list."""

    template_path = "{role}Spec.podTemplateSpec"
    arguments_field = "driverArgs"
    version_path = ("runtimeVersions", "sparkVersion")

    def __init__(self, manifest: Object) -> None:
        super().__init__(manifest)
        self.main_field = next(filter(self.spec.get, _MAIN_FIELDS), "pyFiles")

    def own_properties(self) -> Iterator[str]:
        yield from super().own_properties()
        if self._other_py_files():
            yield _PY_FILES

    def files_of_submitter(self) -> list[str]:
        # It runs no spark-submit, and only uploads.
        return [str(self.conf.get(f"{K8S}.file.upload.path", ""))]

    def main_file(self) -> str:
        return super().main_file().partition(",")[0].strip()

    def set_main_file(self, uri: str) -> None:
        super().set_main_file(",".join([uri, *split(super().main_file())[1:]]))

    def set_python_file(self, uri: str) -> None:
        if self.main_field != "pyFiles":
            raise ManifestError(
                f"A SQL file is run by a Python program. Name it in spec.pyFiles, not {self.main_field}."
            )
        self.set_main_file(uri)

    def file_list(self, key: str) -> list[str]:
        return super().file_list(key) or (self._other_py_files() if key == _PY_FILES else [])

    def set_file_list(self, key: str, entries: list[str]) -> None:
        super().set_file_list(key, entries)
        if key == _PY_FILES and self._other_py_files():
            self.spec["pyFiles"] = self.main_file()

    def _other_py_files(self) -> list[str]:
        return split(super().main_file())[1:] if self.main_field == "pyFiles" else []

    def _container_name(self, role: str) -> str:
        return self.conf.get(f"{K8S}.{role}.podTemplateContainerName") or super()._container_name(role)

    def _add_to_template(self, role: str, fields: Object) -> None:
        if self._has_only_a_template_file(role):
            name = "tolerations" if "tolerations" in fields else "priority_class_name"
            raise ManifestError(
                f"profile.{name} can't be honoured: it takes a pod template, which would replace the one in "
                f"{K8S}.{role}.podTemplateFile. Move that pod to spec.{role}Spec.podTemplateSpec."
            )
        super()._add_to_template(role, fields)
