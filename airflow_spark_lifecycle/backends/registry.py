"""The list of backends, and how to find the one for an `apiVersion` or a driver pod."""

import re
from collections.abc import Iterable
from functools import lru_cache

from airflow_spark_lifecycle.backends.apache.backend import Apache
from airflow_spark_lifecycle.backends.kubeflow.backend import Kubeflow
from airflow_spark_lifecycle.backends.manifest.backend import ManifestBackend
from airflow_spark_lifecycle.backends.native.backend import Native
from airflow_spark_lifecycle.backends.protocol import Backend
from airflow_spark_lifecycle.backends.stackable.backend import Stackable
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.kube.resources import Object, annotations_of, dig, is_label_value, labels_of
from airflow_spark_lifecycle.model import metadata_keys

# Within an API group, the preferred version comes first.
_BACKENDS = (Kubeflow(), Apache("v1"), Apache("v1beta1"), Stackable())

NATIVE = Native()
BY_API_VERSION = {backend.resource.api_version: backend for backend in _BACKENDS}
_BY_GROUP = {backend.resource.group: backend for backend in reversed(_BACKENDS)}
OPERATORS = tuple(backend for backend in _BACKENDS if backend in _BY_GROUP.values())
"""One backend for each Spark operator, at its preferred version."""
DEFAULT_API_VERSION = Kubeflow.resource.api_version
KNOWN_API_VERSIONS = f"{', '.join(BY_API_VERSION)}, or a vendor's build of one, such as vendor.example/v1beta2"

# No two Spark operators share a version.
_BY_VERSION = {backend.resource.api_version.partition("/")[2]: backend for backend in _BACKENDS}
_GROUP = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+")


def backend_for(api_version: str) -> Backend:
    return NATIVE if api_version == NATIVE.resource.api_version else operator_for(api_version)


def operator_for(api_version: str) -> ManifestBackend:
    if (backend := find_operator(api_version)) is None:
        raise ManifestError(f"Unknown apiVersion {api_version!r}. These are known: {KNOWN_API_VERSIONS}.")
    return backend


@lru_cache
def find_operator(api_version: str) -> ManifestBackend | None:
    """Finds the backend, if any. A vendor's build is known by its version, so that no process needs a setting."""
    group, _, version = api_version.partition("/")
    if group in _BY_GROUP:
        return BY_API_VERSION.get(api_version)
    original = _BY_VERSION.get(version)
    if original is None or not _GROUP.fullmatch(group) or not is_label_value(f"{version}.{group}"):
        return None
    # Only Kubeflow has a v1beta2. Unrelated operators have the other versions too, so the group must also fit.
    return original.in_group(group) if isinstance(original, Kubeflow) or group.startswith("spark.") else None


def operators_with(api_groups: Iterable[str]) -> tuple[ManifestBackend, ...]:
    """`OPERATORS`, and the vendors' builds that these texts name: each GROUP or GROUP/VERSION, between commas."""
    named = (name.partition("/") for text in api_groups for name in text.replace(",", " ").split())
    backends = (operator_for(api_version_for(group, version or None)) for group, _, version in named)
    return (*OPERATORS, *dict.fromkeys(backend for backend in backends if backend.is_vendors))


def versions_of(backend: Backend) -> list[Backend]:
    """Every version of the backend's API group, the preferred one first."""
    return [each for each in (NATIVE, *_BACKENDS) if each.resource.group == backend.resource.group] or [backend]


def backend_of(driver_pod: Object) -> Backend:
    if metadata_keys.ORIGIN_ANNOTATION in annotations_of(driver_pod):
        return NATIVE
    if vendors := vendors_build_of(driver_pod):
        return vendors
    return next((backend for backend in OPERATORS if backend.application_of(driver_pod)), NATIVE)


def vendors_build_of(pod: Object) -> ManifestBackend | None:
    # Our label names it. Another tool's driver has only its owner to tell.
    version, _, group = labels_of(pod).get(metadata_keys.API_LABEL, "").partition(".")
    owners = (each for each in dig(pod, "metadata", "ownerReferences") or () if each["kind"] == "SparkApplication")
    backend = find_operator(f"{group}/{version}" if group else next((each["apiVersion"] for each in owners), ""))
    return backend if backend is not None and backend.is_vendors else None


def api_version_for(group: str | None, version: str | None) -> str:
    """Joins the two. The group is by default Kubeflow's, and the version the group's preferred one.

    For a vendor's group that is Kubeflow's version, as in `SparkKubernetesSensor`.
    """
    group = group or Kubeflow.resource.group
    if version is None:
        preferred = _BY_GROUP.get(group, _BY_GROUP[Kubeflow.resource.group])
        version = group if "/" in group else preferred.resource.api_version.partition("/")[2]
    return operator_for(version if "/" in version else f"{group}/{version}").resource.api_version
