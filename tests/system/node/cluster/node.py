"""Start, find and stop nodes. A node is a folder in the cache, and is alive while that folder is locked."""

import fcntl
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import psutil

from tests.system.node.cluster import cgroups, debian, images, software
from tests.system.node.cluster.addresses import NODE_NAME
from tests.system.node.cluster.cache import cache_folder, locked
from tests.system.node.cluster.credentials import KUBECONFIG, write_credentials
from tests.system.node.cluster.machine import UNSHARE, NodeError, run, unavailable_reason

START_SECONDS = 240
STOP_SECONDS = 60
PROJECT_ROOT = Path(__file__).parents[4]


class Node:
    """A cluster of one node. Its images must be used with an `imagePullPolicy` other than `Always`."""

    node_name = NODE_NAME
    shell_image = images.SHELL_IMAGE
    """BusyBox, with no entry point."""
    scripted_image = images.SCRIPTED_IMAGE
    """Runs the shell code in $SCRIPT whatever its arguments are, so it can play a Spark driver."""

    def __init__(self, name):
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name):
            raise NodeError(f"A node's name is up to 40 lower-case letters, digits and dashes, not {name!r}.")
        self.name = name
        self.folder = cache_folder() / "nodes" / name
        self.kubeconfig = self.folder / KUBECONFIG
        self.logs = self.folder / "logs"

    @property
    def spark_image(self):
        """Spark, Java and Python, with the Python examples under /opt/spark/examples."""
        return images.spark_image()

    @property
    def kubectl(self):
        return software.node_programs() / "kubectl"

    @property
    def in_network(self):
        """Put before a command, it runs that in the node's network: pods reach it at `NODE_IP`, and nothing else."""
        return ["nsenter", f"--net=/proc/{self._process().pid}/ns/net"]

    @property
    def pod_logs(self):
        """The kubelet's folder of the containers' logs."""
        return self._root / "var/log/pods"

    @property
    def _root(self):
        return Path(f"/proc/{self._process().pid}/root")

    def add_images(self, folder):
        """`folder` is an image archive, not yet packed."""
        ctr = debian.container_tools() / "bin" / "ctr"
        script = 'tar -C "$1" -c . | "$2" --address "$3" --namespace k8s.io images import -'
        run("sh", "-c", script, "sh", folder, ctr, self._root / "run/containerd/containerd.sock")

    def freeze_kubelet(self):
        """Lose the node: its containers run on, but nothing reports on them or stops them."""
        self._kubelet().suspend()

    def thaw_kubelet(self):
        self._kubelet().resume()

    @contextmanager
    def frozen_kubelet(self):
        self.freeze_kubelet()
        try:
            yield
        finally:
            self.thaw_kubelet()

    def is_running(self):
        try:
            with (self.folder / "pid").open() as pid_file:
                fcntl.flock(pid_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def _process(self):
        return psutil.Process(int((self.folder / "pid").read_text()))

    def _kubelet(self):
        if not self.is_running():
            raise NodeError(f"The node {self.name} is not running.")
        (init,) = self._process().children()
        return next(child for child in init.children() if child.name() == "kubelet")


def up(name="default"):
    """Start a node that outlives this process, unless it already runs."""
    return _start(Node(name), lifeline=None)


def down(name="default"):
    with locked("nodes"):
        _remove(Node(name))


@contextmanager
def running_node():
    """A node of one's own. It stops even if this process is killed, and the next start removes its files."""
    node = Node(f"test-{secrets.token_hex(4)}")
    lifeline, held_end = os.pipe()
    try:
        yield _start(node, lifeline)
    finally:
        os.close(lifeline)
        os.close(held_end)
        down(node.name)


def _start(node, lifeline):
    if reason := unavailable_reason():
        raise NodeError(reason)
    prepared = software.prepare()
    with locked("nodes"):
        for other in [Node(folder.name) for folder in node.folder.parent.glob("*")]:
            if not other.is_running():
                _remove(other)
        if not node.is_running():
            _launch(node, prepared, lifeline)
    try:
        _wait_until_ready(node)
    except BaseException:
        down(node.name)
        raise
    return node


def _launch(node, prepared, lifeline):
    node.folder.mkdir(mode=0o700, parents=True)
    node.logs.mkdir()
    cgroup_name = f"spark-node-{node.name}-{secrets.token_hex(4)}"
    own_cgroups = [hierarchy.parent / cgroup_name for hierarchy in cgroups.hierarchies()]
    (node.folder / "cgroups").write_text("".join(f"{cgroup}\n" for cgroup in own_cgroups))
    with (
        socket.create_server(("127.0.0.1", 0), backlog=2048) as listener,
        (node.folder / "pid").open("w") as pid_file,
        (node.logs / "init.log").open("w") as log,
    ):
        write_credentials(node.folder, outer_port=listener.getsockname()[1])
        fcntl.flock(pid_file, fcntl.LOCK_EX)  # The node inherits the lock, and holds it for life.
        arguments = {
            "own_cgroups": own_cgroups,
            "listener": listener.fileno(),
            "lifeline": lifeline,
            "cni_plugins": prepared.cni_plugins,
            "image_folders": prepared.image_folders,
        }
        process = subprocess.Popen(
            [*UNSHARE, sys.executable, "-m", "tests.system.node.cluster.init", json.dumps(arguments, default=str)],
            cwd=node.folder,
            env={"PATH": prepared.search_path, "PYTHONPATH": str(PROJECT_ROOT)},
            pass_fds=[fd for fd in (listener.fileno(), pid_file.fileno(), lifeline) if fd is not None],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        pid_file.write(str(process.pid))
    Thread(target=process.wait, daemon=True).start()  # So that it leaves no zombie.


def _wait_until_ready(node):
    deadline = time.monotonic() + START_SECONDS
    while not (node.folder / "ready").exists():
        if not node.is_running():
            raise NodeError(f"The node stopped while starting.{_last_words([node.logs / 'init.log'])}")
        if time.monotonic() > deadline:
            raise NodeError(f"The node was not ready after {START_SECONDS} s.{_last_words(node.logs.iterdir())}")
        time.sleep(0.1)


def _last_words(logs):
    return "".join(f"\n\n{log.name}:\n{log.read_text(errors='replace')[-2500:]}" for log in logs if log.exists())


def _remove(node):
    if node.is_running():
        with suppress(psutil.NoSuchProcess):
            unshare = node._process()
            # Killing the first process kills the rest, and unshare exits once the last is gone.
            for process in unshare.children() or [unshare]:
                process.kill()
        deadline = time.monotonic() + STOP_SECONDS
        while node.is_running():
            if time.monotonic() > deadline:
                raise NodeError(f"The node {node.name} was still running {STOP_SECONDS} s after it was killed.")
            time.sleep(0.05)
    if node.folder.exists():
        # Read back, since a node's cgroups lie beneath those of whoever started it.
        with suppress(FileNotFoundError):
            for cgroup in (node.folder / "cgroups").read_text().splitlines():
                cgroups.remove(cgroup)
        shutil.rmtree(node.folder)
