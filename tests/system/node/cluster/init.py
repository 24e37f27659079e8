"""The first process of a node's namespaces. It starts the programs, and when it ends the kernel ends them all."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from threading import Thread

from airflow_spark_lifecycle.sandbox.admin import Admin
from tests.system.node.cluster import components
from tests.system.node.cluster.addresses import NODE_NAME
from tests.system.node.cluster.credentials import INNER_KUBECONFIG
from tests.system.node.cluster.isolation import isolate
from tests.system.node.cluster.relay import relay_forever


class Programs:
    """Any program that ends unexpectedly ends the node: half a cluster would only confuse a test."""

    def __init__(self):
        self._processes = {}

    def start(self, command, **options):
        with _log(command[0]).open("ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        self._processes[process.pid] = process
        return process

    def wait_until(self, condition):
        while not condition():
            self.reap(os.WNOHANG)
            time.sleep(0.1)

    def wait_for(self, process):
        self.wait_until(lambda: process.pid not in self._processes)

    def reap(self, options=0):
        """Collect a child that has ended. The orphans of the whole node come here."""
        pid, status = os.waitpid(-1, options)
        if process := self._processes.pop(pid, None):
            name, process.returncode = process.args[0], os.waitstatus_to_exitcode(status)
            if process.returncode:
                sys.exit(f"{name} exited with {process.returncode}:\n{_log(name).read_text(errors='replace')[-2000:]}")


def _log(program):
    return Path("logs", f"{program}.log")


def _import_images(programs, folders):
    """Feed containerd from the background, while the API server starts."""
    programs.wait_until(Path("/run/containerd/containerd.sock").exists)
    script = 'for folder; do tar -C "$folder" -c . | ctr --namespace k8s.io images import - || exit; done'
    return programs.start(["sh", "-c", script, "sh", *folders])


def _takes_pods(admin):
    path = f"/api/v1/nodes/{NODE_NAME}"
    if not (admin.answers(path) and admin.answers("/api/v1/namespaces/default/configmaps/kube-root-ca.crt")):
        return False
    node = admin.get(path)
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in node["status"].get("conditions", []))
    return (
        ready and not node["spec"].get("taints") and admin.answers("/api/v1/namespaces/default/serviceaccounts/default")
    )


def _exit_when_closed(pipe):
    os.read(pipe, 1)
    os._exit(0)


def main(own_cgroups, listener, lifeline, cni_plugins, image_folders):
    if lifeline is not None:
        Thread(target=_exit_when_closed, args=[lifeline], daemon=True).start()
    isolate([Path(cgroup) for cgroup in own_cgroups])
    Thread(target=relay_forever, args=[socket.socket(fileno=listener)], daemon=True).start()

    programs, admin = Programs(), Admin(Path(INNER_KUBECONFIG))
    programs.start(components.etcd())
    programs.start(components.containerd(cni_plugins))
    importer = _import_images(programs, image_folders)
    programs.start(components.api_server())
    programs.wait_until(lambda: admin.answers("/readyz"))
    for component in (components.controller_manager, components.scheduler, components.dns, components.kubelet):
        programs.start(component())
    programs.wait_for(importer)
    programs.wait_until(lambda: _takes_pods(admin))
    Path("ready").touch()
    while True:
        programs.reap()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
