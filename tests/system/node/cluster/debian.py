"""Programs from Debian's packages."""

import os
import tempfile
from pathlib import Path

from airflow_spark_lifecycle.sandbox.tools import java_versions
from tests.system.node.cluster.cache import cached, locked
from tests.system.node.cluster.machine import NodeError, run

UNPACKED = ["busybox-static", "containerd", "containernetworking-plugins", "runc", "tini"]
PYTHON = Path("/usr/bin/python3")


def container_tools():
    """A folder with `bin` and `cni`. The packages are only unpacked: installing them would start a system service."""
    return cached("container-tools", UNPACKED, _unpack)


def java_home():
    """Debian's Java runtime, installed if need be."""

    def installed():
        programs = (Path("/usr/lib/jvm").glob(f"java-{version}-openjdk-*/bin/java") for version in java_versions())
        return [program.parents[1] for found in programs for program in found]

    if not installed():
        _apt("install", "default-jre-headless")
    if not installed():
        raise NodeError(f"Spark needs a Java of {list(java_versions())}, and this system's default is another.")
    return installed()[0]


def python_library():
    """The standard library of Debian's Python, installed if need be."""
    if not PYTHON.exists():
        _apt("install", "python3")
    return Path(run(PYTHON, "-I", "-c", "import os; print(os.__file__)").strip()).parent


def _unpack(folder):
    (folder / "bin").mkdir()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        _apt("download", *UNPACKED, cwd=scratch)
        for package in list(Path(scratch).glob("*.deb")):
            run("dpkg-deb", "--extract", package, scratch)
        for programs in ("bin", "usr/bin", "usr/sbin"):
            for program in list(Path(scratch, programs).glob("*")):
                program.rename(folder / "bin" / program.name)
        Path(scratch, "usr/lib/cni").rename(folder / "cni")


def _apt(*arguments, cwd=None):
    command = ["apt-get", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"]
    options = {"cwd": cwd, "env": {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}}
    with locked("apt"):
        try:
            run(*command, *arguments, **options)
        except NodeError:
            # A fresh machine has no package lists, or stale ones.
            run(*command, "update", **options)
            run(*command, *arguments, **options)
