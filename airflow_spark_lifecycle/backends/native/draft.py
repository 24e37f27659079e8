"""The driver pod and its Secret, while they are being built."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow_spark_lifecycle.backends.native.values import check_env, literal
from airflow_spark_lifecycle.backends.native.version import SparkVersion
from airflow_spark_lifecycle.errors import ManifestError

Json = dict[str, Any]

MAX_BYTES = 1024 * 1024
"""What Kubernetes allows the values of one Secret to add up to."""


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


@dataclass(repr=False)
class DriverDraft:
    """Each step of `plan_driver` reads `conf` and adds to the rest. `container` is the driver container."""

    app_id: str
    conf: dict[str, str]
    pod: Json
    secret: SecretDraft
    spark: SparkVersion

    @property
    def spec(self) -> Json:
        spec: Json = self.pod["spec"]
        return spec

    @property
    def container(self) -> Json:
        container: Json = self.spec["containers"][0]
        return container

    def add_env(self, name: str, value: str) -> None:
        self.container.setdefault("env", []).append({"name": name, "value": literal(value)})

    def add_env_from(self, name: str, source: Json) -> None:
        self.container.setdefault("env", []).append({"name": name, "valueFrom": source})

    def add_secret_env(self, name: str, value: str, *, key: str, setting: str) -> None:
        check_env(setting, name, value)
        self.add_env_from(name, self.secret.env_source(key, value, setting=setting))

    def mount(self, name: str, source: Json, path: str, *, setting: str, **options: object) -> None:
        volumes = self.spec.setdefault("volumes", [])
        mounts = self.container.setdefault("volumeMounts", [])
        if any(volume.get("name") == name for volume in volumes):
            raise ManifestError(f"{setting} needs a volume named {name!r}, and the driver already has one.")
        if any(mount.get("mountPath") == path for mount in mounts):
            raise ManifestError(f"{setting} needs to mount {path!r}, and the driver already has a volume there.")
        volumes.append({"name": name, **source})
        mounts.append({"name": name, "mountPath": path, **options})
