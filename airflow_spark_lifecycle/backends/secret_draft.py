"""A Secret of the run, while it is being built."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.worker_files import MAX_BYTES
from airflow_spark_lifecycle.model.stored import Json


@dataclass
class SecretDraft:
    """`setting` is the argument or property that a value came from, for error messages."""

    name: str
    _values: dict[str, bytes] = field(default_factory=dict, repr=False)
    _sizes: dict[str, tuple[str, int]] = field(default_factory=dict, repr=False)

    def put(self, key: str, value: str | bytes, *, setting: str) -> None:
        self._values[key] = value.encode() if isinstance(value, str) else value
        self._sizes[key] = setting, len(self._values[key])

    def env_source(self, key: str, value: str, *, setting: str) -> Json:
        self.put(key, value, setting=setting)
        return {"secretKeyRef": {"name": self.name, "key": key}}

    def volume_source(self, paths: Mapping[str, str]) -> Json:
        """A volume that shows the given keys, and no others, under the given file names."""
        items = [{"key": key, "path": path, "mode": 0o644} for key, path in paths.items()]
        return {"secret": {"secretName": self.name, "items": items}}

    def manifest(self, metadata: Json) -> Json | None:
        if not self._values:
            return None
        self._check_size()
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {**metadata, "name": self.name},
            "immutable": True,
            "data": {key: base64.b64encode(value).decode() for key, value in sorted(self._values.items())},
        }

    def _check_size(self) -> None:
        if (total := sum(map(len, self._values.values()))) > MAX_BYTES:
            largest = sorted(self._sizes.values(), key=lambda item: -item[1])[:3]
            raise ManifestError(
                f"The job's Secret would hold {total:,} bytes, and Kubernetes allows {MAX_BYTES:,}. "
                f"The largest parts: {', '.join(f'{setting} ({size:,})' for setting, size in largest)}. "
                "Put large files in the image or in object storage."
            )
