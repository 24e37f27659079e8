"""The driver pod and its Secret, while they are being built."""

from dataclasses import dataclass

from airflow_spark_lifecycle.backends.native.conf import SparkVersion
from airflow_spark_lifecycle.backends.secret_values import SecretDraft
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.model.stored import Json
from airflow_spark_lifecycle.spark.values import check_env, literal


@dataclass(repr=False)
class DriverDraft:
    """Each step of `plan_driver` reads `conf` and adds to the rest. `container` is the driver container."""

    app_id: str
    conf: dict[str, str]
    pod: Json
    secret: SecretDraft
    spark: SparkVersion

    def __post_init__(self) -> None:
        self.spec: Json = self.pod["spec"]
        self.container: Json = self.spec["containers"][0]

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
