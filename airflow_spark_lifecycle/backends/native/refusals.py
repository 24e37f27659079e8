"""Refuses Spark properties that can't be honoured, and warns of driver settings that we don't know."""

from fnmatch import fnmatchcase

from airflow_spark_lifecycle.backends.native.conf import (
    EXCLUDED_STEPS,
    described,
    excluded_steps,
    flag,
    integer,
    mebibytes,
    with_prefix,
)
from airflow_spark_lifecycle.backends.native.pod_spec import unknown_volume_options
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.spark.properties import Conf

_CONNECTION = "the Airflow connection says how to reach the cluster"
_SUBMITTER = "it tunes a spark-submit process, and there is none"
_MANAGED = "the submission sets it"
_CREDENTIALS = "use service_account, or mount a Secret and set spark.kubernetes.authenticate.driver.mounted.*"

REFUSED = {
    "spark.app.id": _MANAGED,
    "spark.driver.host": _MANAGED,
    "spark.driver.bindAddress": _MANAGED,
    "spark.kubernetes.submitInDriver": _MANAGED,
    "spark.kubernetes.driver.pod.name": _MANAGED,
    "spark.kubernetes.driver.resourceNamePrefix": _MANAGED,
    "spark.remote": "the application runs in the driver pod, not against a Spark Connect server",
    "spark.kubernetes.context": _CONNECTION,
    "spark.kubernetes.authenticate.submission.*": _CONNECTION,
    "spark.kubernetes.submission.*": _SUBMITTER,
    "spark.kubernetes.report.interval": _SUBMITTER,
    "spark.kubernetes.appKillPodDeletionGracePeriod": "set terminationGracePeriodSeconds in driver_pod_template",
    "spark.kubernetes.authenticate.driver.oauthToken*": _CREDENTIALS,
    "spark.kubernetes.authenticate.driver.caCertFile": _CREDENTIALS,
    "spark.kubernetes.authenticate.driver.client*File": _CREDENTIALS,
    "spark.kubernetes.driver.pod.featureSteps": "feature steps need a JVM; use driver_pod_template",
    "spark.kubernetes.file.upload.path": "small local files are sent in a Secret; give the URI of others",
    "spark.kubernetes.kerberos.krb5.path": "use spark.kubernetes.kerberos.krb5.configMapName",
    "spark.kubernetes.driver.podTemplateFile": "give a file on the worker, or driver_pod_template",
    "spark.kubernetes.executor.podTemplateFile": "give a file on the worker, or executor_pod_template",
}

# Without one of these spark-submit builds a pod that we don't.
_NEEDED_STEPS = {
    *("BasicDriverFeatureStep", "DriverCommandFeatureStep", "DriverKubernetesCredentialsFeatureStep"),
    *("EnvSecretsFeatureStep", "LocalDirsFeatureStep", "MountSecretsFeatureStep", "MountVolumesFeatureStep"),
    "PodTemplateConfigMapStep",
}

# Up to 4.3, spark-submit reads no other key under this prefix than these and the refused ones.
_DRIVER = "spark.kubernetes.driver."
_APPLIED_TO_POD_OR_SERVICE = """
    annotation.* container.image label.* limit.cores node.selector.* pod.excludedFeatureSteps podTemplateContainerName
    request.cores scheduler.name secretKeyRef.* secrets.* securityContext.allowPrivilegeEscalation service.annotation.*
    service.ipFamilies service.ipFamilyPolicy service.label.* service.publishNotReadyAddresses volumes.*
"""
_READ_BY_RUNNING_DRIVER = """
    annotateExitException connectionTimeout master ownPersistentVolumeClaim requestTimeout reusePersistentVolumeClaim
    service.deleteOnTermination waitToReusePersistentVolumeClaim
"""
_KNOWN_DRIVER_SETTINGS = (_APPLIED_TO_POD_OR_SERVICE + _READ_BY_RUNNING_DRIVER).split()


def refuse_unsupported(conf: Conf, *, namespace: str) -> None:
    """Raises one error that lists every unsupported property, so that they can all be fixed at once."""
    problems = [
        f"{described(key)} can't be honoured: {reason}."
        for key in sorted(conf)
        if (reason := _problem_with_key(key) or _problem_with_value(key, conf[key], namespace))
    ]
    if problems:
        raise ManifestError(" ".join(problems))
    if needed := sorted(excluded_steps(conf) & _NEEDED_STEPS):
        raise ManifestError(f"{EXCLUDED_STEPS} can't be honoured: {', '.join(needed)} can't be left out.")
    _check_sizes(conf)


def unknown_settings_warning(conf: Conf) -> str | None:
    """A warning of driver settings that Spark doesn't have. Like spark-submit, we still pass them on."""
    unknown = [
        _DRIVER + key
        for key in with_prefix(conf, _DRIVER)
        if not any(fnmatchcase(key, known) for known in _KNOWN_DRIVER_SETTINGS) and not _problem_with_key(_DRIVER + key)
    ]
    if not (unknown := unknown + unknown_volume_options(conf)):
        return None
    return (
        f"No Spark up to 4.3 has these settings, so they don't change the driver pod: {', '.join(unknown)}. "
        "Check the spelling, or use driver_pod_template."
    )


def _problem_with_key(key: str) -> str | None:
    if not key.startswith("spark."):
        return "Spark ignores a property that doesn't start with 'spark.' (Hadoop's take the prefix 'spark.hadoop.')"
    return next((reason for pattern, reason in REFUSED.items() if fnmatchcase(key, pattern)), None)


def _problem_with_value(key: str, value: str, namespace: str) -> str | None:
    match key:
        case "spark.master" if not value.startswith("local"):
            return f"{_CONNECTION}; only a local[...] master, which needs no executors, can be given"
        case "spark.submit.deployMode" if value != "cluster":
            return "the driver always runs in a pod of its own, which is 'cluster'"
        case "spark.kubernetes.namespace" if value != namespace:
            return f"the job is submitted to the namespace {namespace!r}"
        case "spark.kerberos.keytab" if not value.startswith("local:"):
            return "mount the keytab with spark.kubernetes.driver.secrets.*, and give its path as local://..."
        case "spark.driver.memory" if value.strip().isdigit():
            return "it needs a unit, such as 2g; the JVM would read a bare number as bytes"
    return None


def _check_sizes(conf: Conf) -> None:
    for key in ("spark.driver.memory", "spark.executor.memory"):
        if not mebibytes(conf, key, 1024):
            raise ManifestError(f"{described(key)} must be at least 1m.")
    integer(conf, "spark.executor.cores", 1)
    integer(conf, "spark.executor.instances", 1, least=0 if flag(conf, "spark.dynamicAllocation.enabled") else 1)
