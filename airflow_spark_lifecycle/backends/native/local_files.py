"""Reads the files on the Airflow worker that a job refers to. The rest of this backend does no I/O."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import yaml

from airflow_spark_lifecycle.backends.native.application import NO_RESOURCE, is_on_worker
from airflow_spark_lifecycle.backends.native.conf import FILE_LISTS, described, merged_conf, split
from airflow_spark_lifecycle.backends.native.job import SparkJob
from airflow_spark_lifecycle.backends.native.values import as_text
from airflow_spark_lifecycle.backends.worker_files import FileCollector, path_of, read_bytes
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.parsing.limits import check_limits
from airflow_spark_lifecycle.parsing.yaml_text import LimitedComposer


def ship_local_files(job: SparkJob, *, properties_file: str | None = None, base: Path = Path()) -> SparkJob:
    """The same job, with nothing left that refers to the worker's disk.

    The application and its dependencies move to `shipped_files`; `properties_file` and Spark's
    `podTemplateFile` settings are read. A relative path starts at `base`.
    """
    if properties_file:
        if job.properties:
            raise ManifestError("Give properties_file or properties, not both.")
        job = dataclasses.replace(job, properties=_text("properties_file", path_of(properties_file, base)))
    conf = merged_conf(job)
    collector = FileCollector(base, dict(job.shipped_files or {}))
    changes: dict[str, Any] = {}
    if (application := as_text("application", job.application)) not in ("", NO_RESOURCE):
        changes["application"], *others = collector.add("application", application)
        if others:
            raise ManifestError(f"application matches more than one file: {application!r}.")
    for argument, key in FILE_LISTS.items():
        setting, entries, zips = described(key), split(conf.pop(key, "")), argument == "py_files"
        changes[argument] = [name for each in entries for name in collector.add(setting, each, zips_packages=zips)]
    for role in ("driver", "executor"):
        key, argument = f"spark.kubernetes.{role}.podTemplateFile", f"{role}_pod_template"
        if key in conf and is_on_worker(conf[key]):
            if getattr(job, argument) is not None:
                raise ManifestError(f"Give {argument} or {key}, not both.")
            changes[argument] = read_template_file(key, path_of(conf.pop(key), base))
    return dataclasses.replace(job, conf=conf, properties=None, shipped_files=collector.files, **changes)


def _text(setting: str, path: Path) -> str:
    content = read_bytes(setting, path)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise ManifestError(f"{setting}: {str(path)!r} is not UTF-8, at byte {error.start}.") from None


def read_template_file(setting: str, path: Path) -> object:
    text = _text(setting, path)
    try:
        # A pod template gets YAML's own types, unlike a SparkApplication, so only the limits are shared.
        nodes = LimitedComposer(yaml.SafeLoader(text)).documents()
        documents = [yaml.constructor.SafeConstructor().construct_document(node) for node in nodes]
        for document in documents:
            check_limits(document)
    except ManifestError as error:
        raise ManifestError(f"{setting}: {str(path)!r}: {error}.") from None
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + 1}" if mark else ""
        raise ManifestError(f"{setting}: {str(path)!r} is not valid YAML{where}.") from None
    if len(documents) != 1:
        raise ManifestError(f"{setting}: {str(path)!r} must hold one pod, and has {len(documents)} documents.")
    return documents[0]
