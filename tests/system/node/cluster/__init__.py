"""A real one-node Kubernetes for tests: kubelet, containerd, scheduler, controller manager and DNS.

It lives in private namespaces with no route out, and needs no image registry. Only the API server can be reached from
outside, on a loopback port. By hand: ``python -m tests.system.node.cluster up``, then ``down``.
"""

from tests.system.node.cluster.machine import NodeError, unavailable_reason
from tests.system.node.cluster.node import Node, down, running_node, up

__all__ = ["Node", "NodeError", "down", "running_node", "unavailable_reason", "up"]
