"""Where a manifest keeps the settings that mean the same on every backend. By default that is `spec.sparkConf`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from airflow_spark_lifecycle.backends.pod_templates import spark_container
from airflow_spark_lifecycle.backends.secret_values import SecretMover
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs import defaults
from airflow_spark_lifecycle.inputs.profile import SparkProfile
from airflow_spark_lifecycle.kube.resources import Object, dig
from airflow_spark_lifecycle.parsing.editing import mappings_in, section
from airflow_spark_lifecycle.parsing.limits import Place
from airflow_spark_lifecycle.spark.properties import FILE_LISTS, K8S, ROLES, split


class ManifestEditor:
    """Edits one manifest in place."""

    template_path: ClassVar[str]
    """Where a role's pod template is, under `spec`."""
    arguments_field: ClassVar[str]
    argument_syntax: ClassVar[str] = "$"
    """The characters that aren't plain text in that field."""
    property_fields: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Fields under `spec`, and the properties that the Spark operator makes of each."""
    version_path: ClassVar[tuple[str, ...]]
    """Where the version of Spark is, under `spec`."""
    driver_class_path: ClassVar[str] = ""
    """The Spark operator's own `spark.driver.extraClassPath`, which one in `spec.sparkConf` replaces."""
    main_field = "mainApplicationFile"

    def __init__(self, manifest: Object) -> None:
        self.manifest, self.spec = manifest, manifest["spec"]
        self.optional_fields: set[str] = set()
        """Fields that we have added, and that an older CRD may drop."""

    @property
    def conf(self) -> Mapping[str, str]:
        conf = self.spec.get("sparkConf") or {}
        if not isinstance(conf, dict):
            raise ManifestError(f"spec.sparkConf must be a mapping, not a {type(conf).__name__}.")
        return conf

    def apply_profile(self, profile: SparkProfile, *, also_set: Iterable[str]) -> None:
        """Fills in what the manifest leaves open. `also_set` has the properties that it gets only at submission."""
        self.add_properties(defaults.missing_properties(profile, [*self.own_properties(), *also_set]))
        if defaults.pull_secrets(profile, ()):
            self._add_pull_secrets(profile)
        for role in ROLES:
            self._add_pod_fields(role, profile)

    def own_properties(self) -> Iterator[str]:
        """The properties that the manifest sets, in any spelling."""
        yield from self.conf
        for path in self._fields_in_use():
            yield from self.property_fields[path]
        for role in ROLES:
            yield from defaults.set_by_template(role, self._template(role), self._container_name(role))

    def field_that_sets(self, key: str) -> str | None:
        return next((path for path in self._fields_in_use() if key in self.property_fields[path]), None)

    def _fields_in_use(self) -> list[str]:
        return [path for path in self.property_fields if dig(self.spec, *path.split(".")) not in (None, "", [], {})]

    def add_properties(self, properties: Mapping[str, str]) -> None:
        if properties:
            section(self.spec, "sparkConf").update({key: self.escaped(value) for key, value in properties.items()})

    def escaped(self, value: str) -> str:
        """What to write in `spec.sparkConf` for Spark to get this value."""
        return value

    def property_places(self) -> Iterator[tuple[str, Place]]:
        """Each property that may hold any text, and its path under `spec`. Of two with one key, the later wins."""
        return self._places_in("", "sparkConf")

    def _places_in(self, prefix: str, *path: str) -> Iterator[tuple[str, Place]]:
        return ((prefix + key, (*path, key)) for key in defaults.keys_under("", dig(self.spec, *path)))

    def value_at(self, place: Place, text: str, mover: SecretMover) -> str | None:
        """What Spark gets for the text at one of those places. None if the worker can't tell."""
        return text

    def files_of_submitter(self) -> list[str]:
        """The files that the Spark operator looks up or writes before there is a driver."""
        lists = (self.conf.get(key) for key in (*FILE_LISTS.values(), f"{K8S}.file.upload.path"))
        needs_main_class = not self.spec.get("mainClass") and not self.main_file().endswith((".py", ".R", ".r"))
        return [*map(str, filter(None, lists)), *[self.main_file()] * needs_main_class]

    def merges_templates(self) -> bool:
        """Whether the Spark operator fills in the manifest from other objects, which the worker doesn't read."""
        return False

    def main_file(self) -> str:
        return str(self.spec.get(self.main_field) or "")

    def set_main_file(self, uri: str) -> None:
        self.spec[self.main_field] = uri

    def set_python_file(self, uri: str) -> None:
        """Make it a Python application, whatever it was."""
        self.set_main_file(uri)

    def file_list(self, key: str) -> list[str]:
        return split(str(self.conf.get(key, "")))

    def set_file_list(self, key: str, entries: list[str]) -> None:
        section(self.spec, "sparkConf")[key] = ",".join(entries)

    def driver_template(self) -> Object | None:
        """The driver's pod template, which is made if there is none. None if the manifest can't be given one."""
        if self._has_only_a_template_file("driver"):
            return None
        self._add_to_template("driver", {})
        return self._open_template("driver")

    def driver_container(self, template: Object) -> Object:
        # Spark takes the container of the name that it is given, or else the first.
        if not (containers := mappings_in(template["spec"]["containers"])):
            raise ManifestError(
                f"spec.{self.template_path.format(role='driver')}.spec.containers must list containers."
            )
        return next((each for each in containers if each.get("name") == self._container_name("driver")), containers[0])

    def template_file(self, role: str) -> str:
        """The role's `podTemplateFile`. Empty if it has none, or has a template in the manifest too."""
        return str(self.conf[f"{K8S}.{role}.podTemplateFile"]) if self._has_only_a_template_file(role) else ""

    def replace_template_file(self, role: str, pod: Object) -> None:
        """Puts the file's pod into the manifest, with Spark's container first and named as the operator expects."""
        containers = pod["spec"]["containers"] = pod["spec"].get("containers") or [{}]
        containers.insert(0, containers.pop(spark_container(pod, self.conf, role)))
        for name in ("podTemplateFile", "podTemplateContainerName"):
            self.spec["sparkConf"].pop(f"{K8S}.{role}.{name}", None)
        containers[0]["name"] = self._container_name(role)
        self._open_template(role).update({key: pod[key] for key in ("metadata", "spec") if pod[key]})

    def _container_name(self, role: str) -> str:
        """The name of Spark's container in the role's pod template."""
        return f"spark-kubernetes-{role}"

    def _add_pull_secrets(self, profile: SparkProfile) -> None:
        defaults.add_pull_secrets(profile, section(self.spec, "sparkConf"))

    def _add_pod_fields(self, role: str, profile: SparkProfile) -> None:
        if fields := defaults.missing_pod_fields(profile, dig(self._template(role), "spec")):
            self._add_to_template(role, fields)

    def _add_to_template(self, role: str, fields: Object) -> None:
        defaults.add_to_template(self._open_template(role), fields, self._container_name(role))

    def _open_template(self, role: str) -> Object:
        return section(self.spec, *self.template_path.format(role=role).split("."))

    def _template(self, role: str) -> object:
        return dig(self.spec, *self.template_path.format(role=role).split("."))

    def _has_only_a_template_file(self, role: str) -> bool:
        return f"{K8S}.{role}.podTemplateFile" in self.conf and not self._template(role)
