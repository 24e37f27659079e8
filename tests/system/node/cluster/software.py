"""Everything that a node runs, fetched and built on first use."""

import asyncio
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from airflow_spark_lifecycle.sandbox.tools import KUBERNETES_VERSION, control_plane_programs
from tests.system.node.cluster import debian
from tests.system.node.cluster.cache import cached
from tests.system.node.cluster.images import image_folders

CONDA_PACKAGES = [f"kubernetes-node=={KUBERNETES_VERSION}", f"kubernetes-client=={KUBERNETES_VERSION}", "coredns"]


@dataclass(frozen=True)
class Software:
    search_path: str
    cni_plugins: Path
    image_folders: list[Path]


def prepare():
    with ThreadPoolExecutor() as pool:
        control_plane, node, images = map(pool.submit, (control_plane_programs, node_programs, image_folders))
    containers = debian.container_tools()
    folders = [control_plane.result(), node.result(), containers / "bin", os.defpath, "/usr/sbin", "/sbin"]
    return Software(os.pathsep.join(map(str, folders)), containers / "cni", images.result())


def node_programs():
    """The folder that holds kubelet, kubectl and coredns."""
    return conda_programs("node-programs", CONDA_PACKAGES)


def conda_programs(name, packages):
    """The folder that holds the programs of these packages of conda-forge."""
    return cached(name, packages, lambda prefix: asyncio.run(_install(packages, prefix))) / "bin"


async def _install(packages, prefix):
    import rattler

    with tempfile.TemporaryDirectory(dir=prefix) as downloads:
        gateway = rattler.Gateway(cache_dir=Path(downloads, "index"))
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, gateway=gateway, virtual_packages=machine)
        await rattler.install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False)
