"""Stackable's manifest. There `spec.sparkConf` beats every field, and is pasted into a bash script."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from airflow_spark_lifecycle.backends.manifest.editor import ManifestEditor
from airflow_spark_lifecycle.backends.secret_values import SecretMover
from airflow_spark_lifecycle.backends.stackable.backend import merges_templates
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs import defaults
from airflow_spark_lifecycle.inputs.defaults import keys_under
from airflow_spark_lifecycle.inputs.profile import SparkProfile
from airflow_spark_lifecycle.kube.resources import Object, dig
from airflow_spark_lifecycle.parsing.editing import append_once, mappings_in, section
from airflow_spark_lifecycle.parsing.limits import Place
from airflow_spark_lifecycle.spark.properties import ENV, IMAGE, K8S, ROLES

_S3A_SETTINGS = (
    "endpoint",
    "endpoint.region",
    "path.style.access",
    "access.key",
    "secret.key",
    "aws.credentials.provider",
)
_FIELDS_OF_A_ROLE = {
    "config.resources.memory.limit": ("spark.{}.memory", "spark.{}.memoryOverhead", "spark.{}.memoryOverheadFactor"),
    "config.resources.cpu.min": (K8S + ".{}.request.cores",),
    "config.resources.cpu.max": (K8S + ".{}.limit.cores", "spark.{}.cores"),
    "jvmArgumentOverrides": ("spark.{}.extraJavaOptions",),
}
_PROPERTY_FIELDS = {
    **{
        f"{role}.{path}": tuple(key.format(role) for key in keys)
        for role in ROLES
        for path, keys in _FIELDS_OF_A_ROLE.items()
    },
    # A version alone leaves the image open: a custom image needs one too.
    **dict.fromkeys(("sparkImage.custom", "sparkImage.repo", "sparkImage.stackableVersion"), (IMAGE,)),
    "sparkImage.pullPolicy": (f"{K8S}.container.image.pullPolicy",),
    "executor.replicas": ("spark.executor.instances",),
    "deps.packages": ("spark.jars.packages", "spark.jars.ivy"),
    "s3connection": tuple(f"spark.hadoop.fs.s3a.{key}" for key in _S3A_SETTINGS),
    "logFileDirectory": ("spark.eventLog.enabled", "spark.eventLog.dir"),
}

# The operator sets these for both roles, and the same key in sparkConf replaces them.
_CLASS_PATH = "/stackable/spark/extra-jars/*"
_DEFAULT_JAVA_OPTIONS = "-Dlog4j.configurationFile=/stackable/log_config/log4j2.properties"
_IN_DOUBLE_QUOTES = re.compile(r"""\\(?P<escaped>[\\"$`])|""|\$(?:\{(\w+)\}|\((\w+)\)|(\w+))|["$`]""")


class StackableEditor(ManifestEditor):
    template_path = "{role}.podOverrides"
    arguments_field = "args"
    argument_syntax = "$'\"\\ \t\n"
    property_fields = _PROPERTY_FIELDS
    version_path = ("sparkImage", "productVersion")
    driver_class_path = _CLASS_PATH

    def own_properties(self) -> Iterator[str]:
        yield from super().own_properties()
        for role in ROLES:
            yield f"{K8S}.{role}.podTemplateFile"  # The operator's own.
            yield from (f"{ENV[role]}{each.get('name')}" for each in mappings_in(self.spec.get("env")))
            yield from keys_under(ENV[role], dig(self.spec, role, "envOverrides"))
            selector = dig(self.spec, role, "config", "affinity", "nodeSelector")
            yield from keys_under(f"{K8S}.{role}.node.selector.", selector)

    def add_properties(self, properties: Mapping[str, str]) -> None:
        if image := properties.get(IMAGE):
            if not dig(self.spec, "sparkImage", "productVersion"):
                raise ManifestError("profile.image needs spec.sparkImage.productVersion, the image's version of Spark.")
            self.spec["sparkImage"]["custom"] = image
        super().add_properties({_quoted(key): value for key, value in properties.items() if key != IMAGE})
        for role in ROLES:
            self._keep_operators_own(role, properties)

    def _keep_operators_own(self, role: str, added: Mapping[str, str]) -> None:
        """Keeps the operator's class path (the job's extra jars) and Java options (logging, the S3 trust store)."""
        conf = self.spec.get("sparkConf") or {}
        class_path, default, extra = (
            f"spark.{role}.{name}" for name in ("extraClassPath", "defaultJavaOptions", "extraJavaOptions")
        )
        if class_path in added:
            conf[class_path] = ":".join(filter(None, [conf[class_path], _CLASS_PATH]))
        if default in added:
            conf[default] = f"{_DEFAULT_JAVA_OPTIONS} {conf[default]}"
        if extra in added and self.merges_templates():
            # A template that has this role would drop the manifest's jvmArgumentOverrides.
            conf[default] = f"{conf.get(default, _DEFAULT_JAVA_OPTIONS)} {conf.pop(extra)}"
        elif extra in added:
            append_once(section(self.spec, role, "jvmArgumentOverrides"), "add", conf.pop(extra))

    def escaped(self, value: str) -> str:
        return _quoted(value)

    def property_places(self) -> Iterator[tuple[str, Place]]:
        for role in ROLES:
            yield from self._places_in(ENV[role], role, "envOverrides")
            added = dig(self.spec, *(path := (role, "jvmArgumentOverrides", "add")))
            for index in range(len(added) if isinstance(added, list) else 0):
                yield f"spark.{role}.extraJavaOptions", (*path, index)
        yield from super().property_places()

    def value_at(self, place: Place, text: str, mover: SecretMover) -> str | None:
        # The script that runs spark-submit has the variables of `spec.env`.
        if "envOverrides" in place:
            return text
        env = {each.get("name"): each.get("value") for each in mappings_in(self.spec.get("env"))}

        def read(match: re.Match[str]) -> str:
            if match["escaped"] or match[0] == '""':
                return match["escaped"] or ""
            value = env.get(match[match.lastindex or 0])
            if not isinstance(value, str) or (expanded := mover.expanded(value)) is None:
                raise LookupError
            return expanded

        text, table = mover.shield(text, _quoted)
        try:
            return _IN_DOUBLE_QUOTES.sub(read, text).translate(table)
        except LookupError:
            return None

    def merges_templates(self) -> bool:
        return merges_templates(self.manifest)

    def driver_container(self, template: Object) -> Object:
        # The operator merges containers by name, so any other one is a sidecar.
        if super().driver_container(template).get("name") != (name := self._container_name("driver")):
            template["spec"]["containers"].append({"name": name})
        return super().driver_container(template)

    def _container_name(self, role: str) -> str:
        return "spark"

    def _add_pull_secrets(self, profile: SparkProfile) -> None:
        # The submit Job needs them too.
        for name in defaults.pull_secrets(profile, ()):
            append_once(section(self.spec, "sparkImage"), "pullSecrets", {"name": name})


def _quoted(text: str) -> str:
    """Escapes text for bash's double quotes. The empty quotes keep Kubernetes from expanding `$(VAR)` before that."""
    return re.sub(r'[\\"$`]', r"\\\g<0>", text).replace("$(", '$""(')
