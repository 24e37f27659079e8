"""What the user asks to run, in the words of ``SparkSubmitOperator``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Scalar = str | int | float | bool
CommaList = str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class SparkJob:
    """One Spark application. As with spark-submit, an argument beats ``conf``, and ``conf`` beats ``properties``.

    A file is named by a URI (``local://`` is a path in the image) or by its name in ``shipped_files``.
    Whatever can hold a secret is left out of the repr.
    """

    application: str
    application_args: Sequence[Scalar] | None = field(default=None, repr=False)
    java_class: str | None = None
    name: str | None = None
    image: str | None = None
    service_account: str | None = None

    conf: Mapping[str, Scalar] | None = field(default=None, repr=False)
    properties: str | None = field(default=None, repr=False)
    """The text of a properties file."""

    py_files: CommaList = field(default=None, repr=False)
    files: CommaList = field(default=None, repr=False)
    jars: CommaList = field(default=None, repr=False)
    archives: CommaList = field(default=None, repr=False)
    packages: CommaList = None
    exclude_packages: CommaList = None
    repositories: CommaList = field(default=None, repr=False)
    shipped_files: Mapping[str, bytes] | None = field(default=None, repr=False)
    """Small files that travel with the run, by file name."""

    driver_class_path: str | None = None
    driver_memory: str | None = None
    executor_memory: str | None = None
    executor_cores: int | str | None = None
    num_executors: int | str | None = None

    proxy_user: str | None = None
    principal: str | None = None
    keytab: str | None = None
    verbose: bool = False

    env_vars: Mapping[str, Scalar] | None = field(default=None, repr=False)
    """For the driver alone, as in ``SparkSubmitOperator``."""
    secret_env: Mapping[str, Scalar] | None = field(default=None, repr=False)
    """For the driver and the executors, through a Secret."""

    driver_pod_template: Mapping[str, Any] | None = field(default=None, repr=False)
    executor_pod_template: Mapping[str, Any] | None = field(default=None, repr=False)
