"""The application and the files that it depends on, as the driver will find them."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from airflow_spark_lifecycle.backends.native.conf import FILE_LISTS, described, factor, split
from airflow_spark_lifecycle.backends.native.draft import Draft
from airflow_spark_lifecycle.backends.native.job import SparkJob
from airflow_spark_lifecycle.backends.native.values import as_text
from airflow_spark_lifecycle.errors import ManifestError

SHIPPED_FILES_DIR = "/opt/spark/shipped"
NO_RESOURCE = "spark-internal"
"""Spark's word for an application whose class is on the class path already."""

_RUNNERS = {"python": "org.apache.spark.deploy.PythonRunner", "r": "org.apache.spark.deploy.RRunner"}
# Spark reads these as parts of a list, a URI or a glob. A volume keeps names that start with two dots for itself.
_BAD_FILE_NAME = re.compile(r"[/\\,:#%*?\[\]{}\x00-\x1f]|^\.\.|^\.?$|^\s|\s$")


@dataclass(frozen=True)
class Application:
    language: Literal["java", "python", "r"]
    uri: str
    main_class: str | None


def is_on_worker(reference: str) -> bool:
    """Whether spark-submit would look for this file on its own machine."""
    return reference.startswith("file:") or not re.match(r"[A-Za-z][-+.A-Za-z0-9]*:", reference)


def add_application(draft: Draft, job: SparkJob) -> Application:
    conf, shipped = draft.conf, job.shipped_files or {}
    _ship(draft, shipped)
    for key in FILE_LISTS.values():
        if key in conf:
            conf[key] = ",".join(_locate(described(key), entry, shipped) for entry in split(conf[key]))

    application = _application(job, shipped)
    if application.language == "java" and application.uri != NO_RESOURCE:
        # The executors get the application's classes only from this list.
        conf["spark.jars"] = ",".join(dict.fromkeys([*split(conf.get("spark.jars", "")), application.uri]))
    conf.setdefault("spark.app.name", job.java_class or job.application.rpartition("/")[2])
    conf["spark.kubernetes.resource.type"] = application.language
    overhead = "spark.kubernetes.memoryOverheadFactor"
    conf[overhead] = str(factor(conf, overhead, 0.1 if application.language == "java" else 0.4))
    return application


def _application(job: SparkJob, shipped: Mapping[str, bytes]) -> Application:
    reference = as_text("application", job.application)
    if not reference:
        raise ManifestError("application is required: a jar, a .py file or an .R file.")
    uri = reference if reference == NO_RESOURCE else _locate("application", reference, shipped)
    if not uri.endswith((".py", ".R", ".r")):
        if not job.java_class and uri.startswith(("local:", NO_RESOURCE)):
            raise ManifestError("java_class is required: Spark doesn't read the main class from a jar in the image.")
        return Application("java", uri, job.java_class)
    if job.java_class:
        raise ManifestError("java_class can't be honoured: the application is a script, not a jar.")
    language: Literal["python", "r"] = "python" if uri.endswith(".py") else "r"
    return Application(language, uri, _RUNNERS[language])


def _locate(setting: str, reference: str, shipped: Mapping[str, bytes]) -> str:
    if not is_on_worker(reference):
        return reference
    name, mark, alias = reference.partition("#")
    if name not in shipped:
        raise ManifestError(
            f"{setting} names {name!r}, which is not among the shipped files. "
            "For a file in the image, write local:///path/to/it."
        )
    # Under file:, unlike local:, the driver serves the file to its executors.
    return f"file://{SHIPPED_FILES_DIR}/{quote(name)}{mark}{quote(alias)}"


def _ship(draft: Draft, shipped: Mapping[str, bytes]) -> None:
    if not isinstance(shipped, Mapping):
        raise ManifestError(f"shipped_files must be a dict, not {type(shipped).__name__}.")
    paths = {}
    for name in sorted(shipped, key=str):
        setting = f"shipped_files[{name!r}]"
        if not isinstance(name, str) or not isinstance(shipped[name], bytes):
            raise ManifestError(f"{setting} must map a file name to bytes.")
        if _BAD_FILE_NAME.search(name) or len(as_text(setting, name).encode()) > 255:
            raise ManifestError(
                f"{setting}: give a plain file name of at most 255 bytes, with none of / \\ , : # % * ? [ ] {{ }}."
            )
        key = name if re.fullmatch(r"[-.\w]{1,200}", name, re.ASCII) else hashlib.sha256(name.encode()).hexdigest()
        draft.config_map.put(f"file.{key}", shipped[name], setting=setting)
        paths[f"file.{key}"] = name
    if paths:
        source = draft.config_map.volume_source(paths)
        draft.mount("spark-shipped-files", source, SHIPPED_FILES_DIR, setting="shipped_files")
