"""The programs that the sandbox runs, fetched from conda-forge once and kept in a cache folder."""

import asyncio
import fcntl
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from airflow_spark_lifecycle.sandbox.errors import SandboxError

KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"
OPENJDK_VERSION = "17.0.18"
CACHE_VARIABLE = "SPARK_LIFECYCLE_CACHE_DIR"

# kubernetes-server depends on the kubelet's package, which is 40 MB that the sandbox never runs.
_UNUSED_PACKAGES = {"kubernetes-node"}


def cache_folder() -> Path:
    if override := os.environ.get(CACHE_VARIABLE):
        return Path(override).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "airflow-spark-lifecycle"


def control_plane_programs() -> Path:
    """Return the folder that holds etcd, kube-apiserver and kube-controller-manager."""
    specs = [f"kubernetes-server=={KUBERNETES_VERSION}", f"etcd=={ETCD_VERSION}"]
    return _installed(f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}", specs) / "bin"


def java_versions() -> range:
    """Return the versions of Java that the installed PySpark runs on. Every Spark from 3.5 to 4.3 takes 17."""
    try:
        is_spark_3 = importlib.metadata.version("pyspark").startswith("3.")
    except importlib.metadata.PackageNotFoundError:
        raise SandboxError("The sandbox's node needs PySpark: install airflow-spark-lifecycle[sandbox].") from None
    return range(17, 18 if is_spark_3 else 22)


def java_home() -> Path:
    """Return the home of a Java that Spark runs on: the machine's own if it has one."""
    configured = os.environ.get("JAVA_HOME")
    for java in (configured and f"{configured}/bin/java", shutil.which("java")):
        if java and (home := _home_if_suitable(java)):
            return home
    return pinned_java_home()


def pinned_java_home() -> Path:
    """Return the home of the sandbox's own JDK, whose compiler gives the same bytes on every machine."""
    return _installed(f"openjdk-{OPENJDK_VERSION}", [f"openjdk=={OPENJDK_VERSION}"]) / "lib" / "jvm"


def _home_if_suitable(java: str) -> Path | None:
    try:
        answer = subprocess.run(
            [java, "-XshowSettings:properties", "-version"], capture_output=True, text=True, timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    version = re.search(r"java\.specification\.version = (\d+)", answer.stderr)
    home = re.search(r"java\.home = (.+)", answer.stderr)
    return Path(home[1]) if home and version and int(version[1]) in java_versions() else None


def _installed(name: str, specs: list[str]) -> Path:
    prefix = cache_folder() / name
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Fetching {' and '.join(specs)} from conda-forge into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted run left
                with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
                    asyncio.run(_install(specs, prefix, Path(downloads)))
                complete.touch()
    except Exception as error:  # rattler's errors have no common base
        raise SandboxError(f"Could not install {' and '.join(specs)} from conda-forge in {prefix}: {error}") from error
    return prefix


async def _install(specs: list[str], prefix: Path, downloads: Path) -> None:
    import rattler  # Only a first run pays for this import.

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    wanted = [record for record in records if record.name.normalized not in _UNUSED_PACKAGES]
    await rattler.install(wanted, prefix, cache_dir=downloads / "packages", show_progress=True)
