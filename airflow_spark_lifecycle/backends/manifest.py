"""The base class of a backend that submits a SparkApplication, and helpers for editing a manifest."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from airflow_spark_lifecycle.backends.protocol import Backend, Submission, TrackingMetadata
from airflow_spark_lifecycle.backends.run_secrets import RunSecrets
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.kube.resources import SECRETS, Object, dig
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.model.pod_memory import Part, PodMemory, Role, format_size, setting_of
from airflow_spark_lifecycle.model.spark_settings import PROPERTIES, Setting

if TYPE_CHECKING:
    from airflow_spark_lifecycle.backends.editors.base import ManifestEditor


class ManifestBackend(Backend):
    """A Spark operator. To support another, subclass this and list it in `registry.py`."""

    editor: ClassVar[type[ManifestEditor]]
    """Writes a profile and shipped files into its manifests."""
    argument_fields: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The field that each argument of the Airflow operator, such as `image`, replaces."""
    is_vendors = False
    """Whether this is a vendor's build of the Spark operator, with an API group of its own."""

    setting_fields: ClassVar[Mapping[str, str]] = {}
    """The CRD's own fields for settings that advice names. The others are written in `spec.sparkConf`."""
    spark_conf_wins = False
    """Whether `spec.sparkConf` overrides such a field."""

    def in_group(self, group: str) -> Self:
        """The same Spark operator, as a vendor has built it."""
        build, version = copy.copy(self), self.resource.api_version.partition("/")[2]
        build.resource, build.is_vendors = replace(self.resource, api_version=f"{group}/{version}"), True
        return build

    @abstractmethod
    def prepare(self, manifest: Object, tracking: TrackingMetadata) -> frozenset[str]:
        """Edit the spec so that the pods get our labels and finalizer. Returns `Submission.optional_fields`."""

    def normalize(self, spec: Object, warnings: list[str]) -> None:
        """Check the fields that are read before the API server validates them, and convert any shorthand."""

    def apply_kubernetes_block(self, spec: Object, block: Object, warnings: list[str]) -> bool:
        """Apply the pod settings of `SparkKubernetesOperator`'s `kubernetes` block. False if that is unsupported."""
        return False

    def label_pods(self, manifest: Object, labels: Mapping[str, str]) -> None:
        """Add labels to the driver and executor pods."""
        conf = section(manifest, "spec", "sparkConf")
        for role in ("driver", "executor"):
            conf.update({f"spark.kubernetes.{role}.label.{key}": value for key, value in labels.items()})

    def read_setting(self, application: Object | None, name: str) -> Setting:
        known, path = PROPERTIES[name], self._field_of(application, name)
        in_conf = dig(application, "spec", "sparkConf", known.key or "")
        in_field = dig(application, *path.split(".")) if path else None
        if path is None or (in_conf is not None and (in_field is None or self.spark_conf_wins)):
            spelling, value = f'spec.sparkConf["{known.key}"]', in_conf
        else:
            spelling, value = path, in_field
        is_shown = application is not None and known.has_short_value
        return Setting(spelling, str("" if value is None else value) if is_shown else None, known.default)

    def _field_of(self, application: Object | None, name: str) -> str | None:
        return self.setting_fields.get(name)

    @abstractmethod
    def pod_memory(self, manifest: Object, role: Role) -> PodMemory:
        """What Spark will ask for, given what the Spark operator passes on. Raises `ValueError` if that is unknown."""

    def set_memory(self, manifest: Object, role: Role, part: Part, mebibytes: int) -> None:
        key = PROPERTIES[setting_of(role, part)].key or ""
        section(manifest, "spec", "sparkConf")[key] = format_size(mebibytes)

    def has_xcom_sidecar(self, manifest: Object) -> bool:
        return False

    def restarts(self, manifest: Object) -> bool:
        """Whether the application has a restart policy. A restart waits for our finalizer to leave the old driver."""
        return False


@dataclass(frozen=True, slots=True)
class SparkApplicationBuilder:
    backend: ManifestBackend
    manifest: Object = field(repr=False)
    secrets: RunSecrets = field(default_factory=RunSecrets)
    optional_fields: frozenset[str] = frozenset()

    def build(self, tracking: TrackingMetadata) -> Submission:
        body = copy.deepcopy(self.manifest)
        if self.backend.is_vendors:
            # Otherwise a sweeper would look for these pods' application in the wrong group, and stop them as orphans.
            group, _, version = self.backend.resource.api_version.partition("/")
            tracking = replace(tracking, labels={**tracking.labels, metadata_keys.API_LABEL: f"{version}.{group}"})
        editor = self.backend.editor(body)
        secrets = self.secrets.add_to(editor, tracking)
        add_tracking_metadata(body, tracking, hold=tracking.hold and self.backend.holds_application)
        if key := tracking.annotations.get(metadata_keys.MASKING_KEY_ANNOTATION):
            # A sensor may be given the driver alone.
            editor.add_properties({f"spark.kubernetes.driver.annotation.{metadata_keys.MASKING_KEY_ANNOTATION}": key})
        if tracking.active_deadline_seconds and (template := editor.driver_template()) is not None:
            add_active_deadline(template, tracking.active_deadline_seconds)
        optional_fields = self.optional_fields | editor.optional_fields | self.backend.prepare(body, tracking)
        return Submission(body, [(SECRETS, each) for each in secrets], optional_fields)

    def read_setting(self, name: str) -> Setting:
        return self.backend.read_setting(self.manifest, name)

    def pod_memory(self, role: Role) -> PodMemory:
        return self.backend.pod_memory(self.manifest, role)

    def with_memory(self, role: Role, part: Part, mebibytes: int) -> Self:
        manifest = copy.deepcopy(self.manifest)
        self.backend.set_memory(manifest, role, part, mebibytes)
        return replace(self, manifest=manifest)


def add_tracking_metadata(body: Object, tracking: TrackingMetadata, *, hold: bool) -> None:
    metadata = section(body, "metadata")
    metadata.pop("generateName", None)
    metadata.update(name=tracking.name, namespace=tracking.namespace)
    section(body, "metadata", "labels").update(tracking.labels)
    section(body, "metadata", "annotations").update(tracking.annotations)
    if hold:
        append_once(metadata, "finalizers", metadata_keys.APPLICATION_FINALIZER)


def section(obj: Object, *path: str) -> Object:
    """The mapping at a path, made if it is missing or null."""
    for depth, key in enumerate(path, start=1):
        if obj.get(key) is None:
            obj[key] = {}
        obj = obj[key]
        if not isinstance(obj, dict):
            raise ManifestError(f"{'.'.join(path[:depth])} must be a mapping, not a {type(obj).__name__}.")
    return obj


def append_once(obj: Object, key: str, entry: Any) -> None:
    entries = obj.get(key) or []
    if not isinstance(entries, list):
        raise ManifestError(f"{key} must be a list, not a {type(entries).__name__}.")
    obj[key] = entries if entry in entries else [*entries, entry]


def mappings_in(entries: object) -> list[Object]:
    """The mappings in a list. Anything else is left for the API server to reject."""
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []


def add_env(obj: Object, variables: Mapping[str, str]) -> None:
    """Add to a Kubernetes `env` list. The user's own variables win."""
    for name, value in variables.items():
        if not any(each.get("name") == name for each in mappings_in(obj.get("env"))):
            append_once(obj, "env", {"name": name, "value": value})


def add_driver_finalizer(template: Object) -> None:
    """Put the driver finalizer into a pod template that Spark will read."""
    append_once(section(template, "metadata"), "finalizers", metadata_keys.DRIVER_FINALIZER)
    spec = section(template, "spec")
    # Spark crashes on a template with no list of containers.
    spec["containers"] = spec.get("containers") or [{"name": metadata_keys.DRIVER_CONTAINER}]


def add_active_deadline(pod: Object, seconds: int) -> None:
    """A shorter limit of the user's own stays. The annotation tells whose limit it is."""
    own = section(pod, "spec").get("activeDeadlineSeconds")
    if own is None or (isinstance(own, int) and own > seconds):
        pod["spec"]["activeDeadlineSeconds"] = seconds
        section(pod, "metadata", "annotations")[metadata_keys.ACTIVE_DEADLINE_ANNOTATION] = str(seconds)
