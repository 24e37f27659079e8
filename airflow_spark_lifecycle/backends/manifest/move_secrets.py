"""Moves the secrets in a manifest to the run's Secret.

Neither the Spark operator nor its spark-submit may see one, since they write every property into a ConfigMap. So such a
property becomes a `-D` in a variable that only the driver's own spark-submit reads. Executors ask the driver for it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from airflow_spark_lifecycle.backends.manifest.editor import ManifestEditor
from airflow_spark_lifecycle.backends.protocol import TrackingMetadata
from airflow_spark_lifecycle.backends.secret_values import (
    EXECUTOR_OPTIONS,
    EXECUTOR_STARTUP,
    SecretDraft,
    SecretMover,
    survives_the_launcher,
)
from airflow_spark_lifecycle.inputs.worker_files import SHIPPED_FILES_DIR
from airflow_spark_lifecycle.kube.resources import Object, dig
from airflow_spark_lifecycle.masking import REDACTION_REGEX, KnownSecrets
from airflow_spark_lifecycle.model import names
from airflow_spark_lifecycle.parsing.limits import Place
from airflow_spark_lifecycle.spark.properties import ENV, K8S, effects_of
from airflow_spark_lifecycle.spark.values import check_env

_SUBMIT_OPTIONS = "SPARK_SUBMIT_OPTS"
_DRIVER_OPTIONS = ("spark.driver.defaultJavaOptions", "spark.driver.extraJavaOptions")
# The Spark operator, its spark-submit or the driver's launcher acts on these before the driver's JVM is there.
_READ_EARLY = re.compile(
    r"""spark\.(?: (?:dynamicAllocation|jars|kerberos|kubernetes|memory|pyspark|submit)\.
    | (?:driver|executor)\.(?: \w*(?:[mM]emory|Path) | cores | host | instances | pyspark\. | resource\. )
    | (?:app\.id|app\.name|archives|files|jars|local\.dir|master|remote|ui\.proxy\w+)$ )""",
    re.VERBOSE,
)
_HADOOP_SCHEME = re.compile(r"(?<![\w/])(?!(?:local|file|https?|ftp|viewfs):)(\w+)://")
_SETTINGS_OF_SCHEME = {"s3a": "s3", "s3n": "s3", **dict.fromkeys(("abfs", "abfss", "wasb", "wasbs"), "azure")}

_FOR_SUBMITTER = (
    "The Spark operator's spark-submit needs it to look up the manifest's files. Give the operator access of its own, "
    "or ship those files, and give the job the key through `connections`."
)
_OPTIONS_TAKEN = (
    f"It would travel in the driver's {_SUBMIT_OPTIONS}, which the job sets itself. "
    "Put those options in spark.driver.extraJavaOptions."
)


def move_secrets(editor: ManifestEditor, mover: SecretMover) -> None:
    """Moves secrets out of the manifest. Raises `ManifestError` if a connection's or a Variable's has to stay."""
    _Properties(editor, mover).move()
    arguments = editor.spec.get(editor.arguments_field)
    for index, word in enumerate(arguments if isinstance(arguments, list) else ()):
        if isinstance(word, str):
            place = ("spec", editor.arguments_field, index)
            arguments[index], variables = mover.with_references(place, word, editor.argument_syntax)
            editor.add_properties({_key("driver", name): mover.reference(*each) for name, each in variables.items()})
    mover.move_from_containers(("spec",), editor.spec)
    for name in ("metadata", "spec"):
        mover.refuse_credentials((name,), editor.manifest.get(name))


class _Properties:
    def __init__(self, editor: ManifestEditor, mover: SecretMover) -> None:
        self._editor, self._mover = editor, mover
        self._taken = effects_of(editor.own_properties())
        self._added: dict[str, str] = {}
        self._options: list[str] = []
        self._places = defaultdict[str, list[Place]](list)
        for key, place in editor.property_places():
            if isinstance(self._written(place), str):
                self._places[key].append(place)

    def move(self) -> None:
        for key, places in sorted(self._places.items()):
            # The entries of a list are joined. Otherwise the last place wins.
            groups = [[each] for each in places if isinstance(each[-1], int)]
            for group in filter(None, [*groups, [each for each in places if isinstance(each[-1], str)]]):
                self._move(key, group)
        if self._options:
            # As Spark's launcher splits them.
            text = " ".join('"{}"'.format(re.sub(r'[\\"]', r"\\\g<0>", each)) for each in self._options)
            self._added[_key("driver", _SUBMIT_OPTIONS)] = self._mover.reference(("spec", "sparkConf"), text)
            # In an image with no locale the JVM turns what isn't ASCII into '?'.
            if not text.isascii() and self._taken.isdisjoint(ENV["driver"] + name for name in ("LANG", "LC_ALL")):
                self._added[f"{ENV['driver']}LANG"] = "C.UTF-8"
        self._editor.add_properties(self._added)

    def _move(self, key: str, places: list[Place]) -> None:
        *overridden, place = places
        role = next((role for role, prefix in ENV.items() if key.startswith(prefix)), None)
        name, value = key.removeprefix(ENV[role]) if role else key, self._read(place)
        if not any(self._mover.is_in(self._read(each) or "", name) for each in places) or key == REDACTION_REGEX:
            return
        for each in overridden:
            self._write(each, None)
        if value is None or not self._mover.is_in(value, name):
            return
        if role:
            rest, way = self._move_variable(place, role, name, value), ""
        elif way := self._obstacle(key):
            rest = value
        else:
            rest = self._move_property(key, value)
        if rest != value:
            self._write(place, rest)
        # Stackable's script may paste a secret into it.
        self._mover.refuse_credentials(("spec", *place), rest, way)

    def _move_variable(self, place: Place, role: str, name: str, value: str) -> str | None:
        # Spark lists a variable from a Secret after the others, too late for a `$(VAR)` in one of them.
        others = [
            self._written(each) for key in self._places if key.startswith(ENV[role]) for each in self._places[key]
        ]
        if (text := self._mover.expanded(value)) is None or f"$({name})" in str([others, self._editor.spec.get("env")]):
            return value
        self._added[_key(role, name)] = self._mover.reference(("spec", *place), text)
        return None

    def _move_property(self, key: str, value: str) -> str | None:
        """Returns what is to stay in the manifest."""
        if key in _DRIVER_OPTIONS:
            rest, options = self._mover.split_options("driver", value)
            self._options += options
            return rest
        if key in EXECUTOR_OPTIONS or EXECUTOR_STARTUP.match(key):
            rest, references = self._mover.for_executors(key, value)
            self._added |= references
            return rest
        if _READ_EARLY.match(key) or not key.startswith("spark.") or "=" in key or not survives_the_launcher(value):
            return value
        text, table = self._mover.shield(value)
        self._options.append(f"-D{key}={text.strip(' ').translate(table)}")  # As Spark trims a property in a file.
        return None

    def _obstacle(self, key: str) -> str:
        schemes = _HADOOP_SCHEME.findall(" ".join(self._editor.files_of_submitter()))
        if key.startswith(tuple(f"spark.hadoop.fs.{_SETTINGS_OF_SCHEME.get(each, each)}" for each in schemes)):
            return _FOR_SUBMITTER
        if not key.endswith("JavaOptions") and (field := self._editor.field_that_sets(key)):
            return f"Outside spec.sparkConf it would no longer override spec.{field}. Keep one of the two."
        is_for_executors = key in EXECUTOR_OPTIONS or EXECUTOR_STARTUP.match(key)
        return _OPTIONS_TAKEN if ENV["driver"] + _SUBMIT_OPTIONS in self._taken and not is_for_executors else ""

    def _written(self, place: Place) -> object:
        *path, last = place
        holder = dig(self._editor.spec, *map(str, path))
        return holder[last] if isinstance(holder, list) and isinstance(last, int) else dig(holder, str(last))

    def _read(self, place: Place) -> str | None:
        return self._editor.value_at(place, str(self._written(place)), self._mover)

    def _write(self, place: Place, value: str | None) -> None:
        holder = dig(self._editor.spec, *map(str, place[:-1]))
        if value is None:
            del holder[place[-1]]
        else:
            holder[place[-1]] = self._editor.escaped(value)


def _key(role: str, variable: str) -> str:
    return f"{K8S}.{role}.secretKeyRef.{variable}"


@dataclass(frozen=True, slots=True, repr=False)
class RunSecrets:
    """The Secrets that an application owns: one with its secret values, and one with its shipped files.

    Spark's own properties put both into the pods, so no webhook and no pod template is needed. That is why the files
    are in a Secret too: Spark has no property that mounts a ConfigMap.
    """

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
