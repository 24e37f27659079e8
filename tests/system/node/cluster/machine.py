"""What the node needs of this machine, and how it runs commands there."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from airflow_spark_lifecycle.sandbox.errors import SandboxError
from tests.system.node.cluster import cgroups
from tests.system.node.cluster.cache import cache_folder

UNSHARE = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"]
# The node's programs write here whatever they are told, so they are given empty folders instead.
HIDDEN_FOLDERS = ["/run", "/var/lib", "/var/log"]


class NodeError(SandboxError):
    """The node cannot be built, started or stopped."""


def run(*command, **options):
    """Run a command to its end, and return what it printed."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if result.returncode:
        raise NodeError(f"`{' '.join(map(str, command))}` exited with {result.returncode}: {result.stderr.strip()}")
    return result.stdout


def unavailable_reason() -> str | None:
    """Why this machine cannot run the node, or None if it can."""
    if sys.platform != "linux":
        return f"The node needs Linux, and this is {sys.platform}."
    if os.geteuid() != 0:
        return "The node needs root, to run a kubelet and containers."
    return _missing_software() or _missing_kernel_support() or _hidden_path()


def _missing_software():
    for program in ("apt-get", "dpkg-deb", "ldd", "mount", "tar", "unshare"):
        if not shutil.which(program):
            return f"The node needs Debian or Ubuntu, and `{program}` is not on the PATH."
    for module in ("pyspark", "rattler"):
        if not importlib.util.find_spec(module):
            return f"The node needs the Python module `{module}`: install this project's `sandbox` extra."
    return None


def _missing_kernel_support():
    try:
        run(*UNSHARE, "--cgroup", "true")
    except NodeError as error:
        return f"The node needs to create namespaces, which an unprivileged container forbids. {error}"
    hierarchies = cgroups.hierarchies()
    if not hierarchies or not all(os.access(hierarchy.parent, os.W_OK) for hierarchy in hierarchies):
        return "The node needs to create cgroups, and /sys/fs/cgroup is missing or read-only."
    if not os.access("/dev/kmsg", os.R_OK):
        return "The kubelet needs to read /dev/kmsg."
    return None


def _hidden_path():
    for path in (cache_folder(), Path(sys.prefix), Path(sys.executable), Path(__file__)):
        for folder in HIDDEN_FOLDERS:
            if path.resolve().is_relative_to(folder):
                return f"The node hides {folder} from its programs, so it cannot use {path}."
    return None
