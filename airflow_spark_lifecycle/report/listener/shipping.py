"""Ships the listener for `spark_metrics` with a job, beside the job's own listeners and class path.

The jar goes on the driver's class path. As one of `spark.jars`, it would have to reach the executors too, and the
driver would copy it to a working folder that may be read-only.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from dataclasses import replace

from airflow_spark_lifecycle.backends.builder import SparkApplicationBuilder, editor_for
from airflow_spark_lifecycle.backends.native.builder import DriverPodBuilder, plan_driver
from airflow_spark_lifecycle.backends.native.conf import excluded_steps, merged_conf, spark_version
from airflow_spark_lifecycle.backends.protocol import TrackingMetadata
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.worker_files import MAX_BYTES, SHIPPED_FILES_DIR
from airflow_spark_lifecycle.kube.resources import dig
from airflow_spark_lifecycle.parsing.editing import section
from airflow_spark_lifecycle.report import listener
from airflow_spark_lifecycle.spark.properties import split

LISTENERS = "spark.extraListeners"
CLASS_PATH = "spark.driver.extraClassPath"

_FILE_NAME = "spark-lifecycle-listener.jar"
_OLDEST_SPARK = (3, 5)
# A native job's properties share a Secret with its files, and grow by its name, its labels and a relaunch's sizes.
_SPARE_BYTES = 4096


class CannotShip(Exception):
    """The job has to run without the listener: Spark doesn't start if it can't load one."""


def in_driver_pod(builder: DriverPodBuilder, namespace: str) -> DriverPodBuilder:
    job, conf = builder.job, merged_conf(builder.job)
    _check_version("{}.{}".format(*spark_version(job.spark_version, conf).release))
    _check_java_options(conf, job.driver_pod_template)
    files = _with_jar(job.shipped_files or {})
    conf |= _properties(conf)
    job = replace(job, conf=conf, driver_class_path=None, properties=None, shipped_files=files)
    padded = replace(job, shipped_files={**files, _FILE_NAME: files[_FILE_NAME] + bytes(_SPARE_BYTES)})
    trial = TrackingMetadata("trial", namespace, "0" * 32, labels={}, annotations={}, hold=False)
    try:
        plan_driver(padded, trial, builder.known, builder.auth_key)
    except ManifestError as error:
        raise CannotShip(f"Its jar can't be added. {error}") from None
    return replace(builder, job=job)


def in_manifest(builder: SparkApplicationBuilder) -> SparkApplicationBuilder:
    manifest = copy.deepcopy(builder.manifest)
    editor = editor_for(builder.backend, manifest)
    conf = {key: str(value) for key, value in editor.conf.items() if value is not None}
    _check_version(str(dig(editor.spec, *editor.version_path)))
    _check_java_options(editor.spec)
    if editor.spec.get("mode") not in (None, "", "cluster"):
        raise CannotShip("Only a driver in cluster mode gets its jar.")
    if "MountSecretsFeatureStep" in excluded_steps(conf):
        raise CannotShip("Its jar is mounted by MountSecretsFeatureStep, which the job excludes.")
    if not builder.secrets.files and SHIPPED_FILES_DIR in str(editor.spec):
        raise CannotShip(f"Its jar is mounted in {SHIPPED_FILES_DIR}, which the manifest uses.")
    if editor.merges_templates() and not {LISTENERS, CLASS_PATH} <= conf.keys():
        raise CannotShip(
            f"It would replace what a template may set. Set {LISTENERS} and {CLASS_PATH} in spec.sparkConf."
        )
    files = _with_jar(builder.secrets.files)
    if sum(map(len, files.values())) > MAX_BYTES:
        raise CannotShip(f"With its jar, the job's files would pass the {MAX_BYTES:,} bytes that Kubernetes allows.")
    # The manifest's own values are escaped already, and ours need no escaping.
    section(editor.spec, "sparkConf").update(_properties({CLASS_PATH: editor.driver_class_path, **conf}))
    return replace(builder, manifest=manifest, secrets=replace(builder.secrets, files=files))


def _properties(conf: Mapping[str, str]) -> dict[str, str]:
    # Ours come last, so that the job finds its own classes first.
    listeners = [each for each in split(conf.get(LISTENERS, "")) if each != listener.CLASS_NAME]
    class_path = [conf.get(CLASS_PATH, "").strip(), f"{SHIPPED_FILES_DIR}/{_FILE_NAME}"]
    return {
        **{key: value for key, value in listener.PROPERTIES.items() if key not in conf},
        LISTENERS: ",".join([*listeners, listener.CLASS_NAME]),
        CLASS_PATH: ":".join(filter(None, class_path)),
    }


def _with_jar(files: Mapping[str, bytes]) -> dict[str, bytes]:
    try:
        jar = listener.JAR.read_bytes()
    except OSError as error:
        raise CannotShip(f"Its jar can't be read on the worker: {error.strerror}.") from None
    if files.get(_FILE_NAME, jar) != jar:
        raise CannotShip(f"The job ships another file called {_FILE_NAME}.")
    return {**files, _FILE_NAME: jar}


def _check_version(version: str) -> None:
    # A version that isn't known is taken for a recent one.
    release = re.match(r"v?(\d{1,3})\.(\d{1,3})", version)
    if release and (int(release[1]), int(release[2])) < _OLDEST_SPARK:
        raise CannotShip("It needs Spark {}.{} or later, and the job names {}.".format(*_OLDEST_SPARK, release[0]))


def _check_java_options(*settings: object) -> None:
    if f"-D{LISTENERS}=" in str(settings):
        raise CannotShip(f"It would replace the Java option -D{LISTENERS}. Give that as a Spark property.")
