"""A cgroup for each node, so that nodes don't see each other's containers and all of it can be removed."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path

from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Hierarchy:
    mount_point: Path
    filesystem: str
    options: str
    parent: Path
    """Where a node's cgroup is made."""


def hierarchies():
    """The mounted cgroup v1 hierarchies, or else the single one of v2."""
    if (ROOT / "cgroup.controllers").exists():
        # Under v2 only the root may hold processes and also give controllers to its children.
        return [Hierarchy(ROOT, "cgroup2", "rw", ROOT)]
    memberships = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    found = []
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        _, _, _, mounted, mount_point, *_, filesystem, _, options = line.split()
        for _, controllers, own in memberships:
            if filesystem == "cgroup" and set(controllers.split(",")) <= set(options.split(",")):
                parent = Path(mount_point, os.path.relpath(own, mounted))
                found.append(Hierarchy(Path(mount_point), filesystem, controllers, parent))
    return found


def join(cgroup):
    """Create a cgroup, and move this process into it."""
    cgroup.mkdir(exist_ok=True)
    for setting in ("cpuset.cpus", "cpuset.mems"):
        # A new v1 cpuset is empty, and takes no process until it is filled.
        if (cgroup / "tasks").exists() and (cgroup / setting).exists():
            (cgroup / setting).write_text((cgroup.parent / setting).read_text())
    (cgroup / "cgroup.procs").write_text("0")


def delegate_controllers():
    """Under v2, leave the root of our cgroup namespace so that the containers beneath it can have limits."""
    join(ROOT / "system")
    controllers = (ROOT / "cgroup.controllers").read_text().split()
    (ROOT / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))


@retry(
    retry=retry_if_exception(lambda error: getattr(error, "errno", None) == errno.EBUSY),
    wait=wait_fixed(0.05),
    stop=stop_after_delay(60),
    reraise=True,
)
def remove(cgroup):
    """Remove a cgroup and those beneath it, as soon as their last process is gone."""
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)
