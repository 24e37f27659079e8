"""Furnish fresh namespaces so that a kubelet feels at home in them, and cannot change the machine around it."""

import ctypes
import os
import socket
from pathlib import Path

from tests.system.node.cluster import cgroups
from tests.system.node.cluster.addresses import API_SERVICE_IP, BRIDGE, DNS_IP, NODE_IP, NODE_NAME, POD_NETWORK
from tests.system.node.cluster.machine import HIDDEN_FOLDERS, NodeError, run

CLONE_NEWCGROUP = 0x02000000
# These have no namespace, and the kubelet sets them at start. It is shown files that already say what it wants.
KUBELET_SYSCTLS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def isolate(own_cgroups):
    if os.getpid() != 1:
        raise NodeError("This would change the machine itself: it only runs as the first process of a new node.")
    socket.sethostname(NODE_NAME)
    _enter_cgroups(own_cgroups)
    _hide_machine_state()
    _create_network()


def _enter_cgroups(own_cgroups):
    hierarchies = cgroups.hierarchies()
    for cgroup in own_cgroups:
        cgroups.join(cgroup)
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWCGROUP):
        raise NodeError(f"Cannot create a cgroup namespace: {os.strerror(ctypes.get_errno())}")
    # Mounted afresh, /sys shows the node's own network devices, and its own cgroup as the root.
    run("umount", "--recursive", "--lazy", cgroups.ROOT)
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    unified = hierarchies[0].filesystem == "cgroup2"
    if not unified:
        run("mount", "-t", "tmpfs", "tmpfs", cgroups.ROOT)
    for hierarchy in hierarchies:
        hierarchy.mount_point.mkdir(exist_ok=True)
        run("mount", "-t", hierarchy.filesystem, "-o", hierarchy.options, "cgroup", hierarchy.mount_point)
    if unified:
        cgroups.delegate_controllers()


def _hide_machine_state():
    for folder in HIDDEN_FOLDERS:
        run("mount", "-t", "tmpfs", "tmpfs", folder)
    for sysctl, value in KUBELET_SYSCTLS.items():
        real, shown = Path("/proc/sys", sysctl), Path("/run", sysctl.replace("/", "."))
        if real.exists():
            shown.write_text(f"{value}\n")
            run("mount", "--bind", shown, real)
    # Volumes need shared mounts. unshare has already cut the link to the machine's, so these stay among ourselves.
    run("mount", "--make-rshared", "/")


def _create_network():
    def ip(arguments):
        run("busybox", "ip", *arguments.split())

    ip("link set lo up")
    # Without a fixed address a bridge borrows one from a pod, and the others lose the node when that pod ends.
    ip(f"link add {BRIDGE} type bridge")
    ip(f"link set {BRIDGE} address 02:00:00:00:00:01")
    ip(f"address add {NODE_IP}/{POD_NETWORK.prefixlen} dev {BRIDGE}")
    ip(f"link set {BRIDGE} up")
    # There is no kube-proxy. The node answers on these two service addresses itself; Spark's services are headless.
    ip(f"address add {API_SERVICE_IP}/32 dev lo")
    ip(f"address add {DNS_IP}/32 dev lo")
