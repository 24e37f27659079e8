"""Starting a sandbox, and what can be asked of one that runs."""

import contextlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_spark_lifecycle.sandbox import tools
from airflow_spark_lifecycle.sandbox.admin import Admin, Json, write_kubeconfig
from airflow_spark_lifecycle.sandbox.control_plane import CRDS, ControlPlane
from airflow_spark_lifecycle.sandbox.errors import SandboxError
from airflow_spark_lifecycle.sandbox.programs import READY_LINE, Programs
from airflow_spark_lifecycle.sandbox.reaper import Reaper

OWN_CRDS = tuple(sorted((Path(__file__).parent / "crds").glob("*.yaml")))
CONTROLLERS = ("kubeflow", "apache", "stackable")
DRIVER_ACCOUNT = "spark"

_JOB_RESOURCES = ("/api/v1/pods", "/api/v1/configmaps", "/api/v1/services", "/apis/batch/v1/jobs")
_START_ATTEMPTS = 3


@dataclass(frozen=True)
class Sandbox:
    folder: Path

    @property
    def kubeconfig(self) -> Path:
        """The administrator's kubeconfig."""
        return self.folder / "kubeconfig"

    @property
    def logs(self) -> Path:
        """The folder with a log file for each program."""
        return self.folder / "logs"

    @property
    def admin(self) -> Admin:
        return Admin(self.kubeconfig)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point kubectl and Airflow at this sandbox."""
        extra = {"kube_config_path": str(self.kubeconfig), "namespace": "default"}
        return {
            "KUBECONFIG": str(self.kubeconfig),
            "AIRFLOW_CONN_KUBERNETES_DEFAULT": json.dumps({"conn_type": "kubernetes", "extra": extra}),
        }

    def leftovers_after(self, seconds: float) -> list[str]:
        """What is left once the garbage collector has had this long."""
        deadline = time.monotonic() + seconds
        while (found := self.leftovers()) and time.monotonic() < deadline:
            time.sleep(0.2)
        return found

    def add_driver_account(self, namespace: str) -> None:
        """Give a namespace the service account `spark`, which may do what a Spark driver does."""
        admin, metadata = self.admin, {"name": DRIVER_ACCOUNT}
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}"
        rule = {
            "apiGroups": [""],
            "resources": ["pods", "configmaps", "services", "persistentvolumeclaims"],
            "verbs": ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"],
        }
        binding = {
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": DRIVER_ACCOUNT},
            "subjects": [{"kind": "ServiceAccount", "name": DRIVER_ACCOUNT, "namespace": namespace}],
        }
        admin.create(f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": metadata})
        admin.create(f"{rbac}/roles", {"metadata": metadata, "rules": [rule]})
        admin.create(f"{rbac}/rolebindings", binding)

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """Write a kubeconfig with a day's token of an existing service account."""
        admin = self.admin
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        token = admin.create(path, {"spec": {"expirationSeconds": 24 * 3600}})["status"]["token"]
        file = self.folder / f"kubeconfig-{namespace}-{service_account}"
        return write_kubeconfig(file, admin.cluster, {"token": token}, namespace)

    def leftovers(self) -> list[str]:
        """Name every application, pod, ConfigMap, Service and Job that the cluster did not come with."""
        admin = self.admin
        custom = [_collection_of(crd["spec"]) for crd in admin.get(CRDS)["items"]]
        found = []
        for path in (*custom, *_JOB_RESOURCES):
            listing = admin.get(path)
            for item in listing["items"]:
                namespace, name = item["metadata"].get("namespace", ""), item["metadata"]["name"]
                if not namespace.startswith("kube-") and (path, name) != ("/api/v1/services", "kubernetes"):
                    found.append(f"{listing['kind'].removesuffix('List')} {namespace}/{name}")
        return found


@contextlib.contextmanager
def running(
    *,
    crds: Sequence[Path] = OWN_CRDS,
    node: bool = True,
    controllers: Sequence[str] = CONTROLLERS,
    folder: Path | None = None,
) -> Iterator[Sandbox]:
    """Run a sandbox for the length of a `with` block. Its processes and its folder go even if the caller is killed.

    `controllers` names the operators to stand in for. `folder` must not exist; the default is a temporary one.
    """
    binaries = tools.control_plane_programs()
    java_home = tools.java_home() if node else None
    for attempts_left in reversed(range(_START_ATTEMPTS)):
        with contextlib.ExitStack() as stack:
            sandbox = Sandbox(_private_folder(folder))
            programs = stack.enter_context(Programs(sandbox.logs, stack.enter_context(Reaper(sandbox.folder))))
            control_plane = ControlPlane(sandbox.folder, binaries, programs)
            try:
                control_plane.start_api_server(crds)
            except SandboxError as error:
                if attempts_left and "address already in use" in str(error):  # A free port was taken meanwhile.
                    continue
                raise
            control_plane.start_controller_manager()
            stand_ins = {"controllers": ["controllers", "--only", *controllers]} if controllers else {}
            if java_home:
                stand_ins["node"] = _node_arguments(sandbox, control_plane, java_home)
            _finish_start(sandbox, programs, stand_ins)
            yield sandbox
            return


def _private_folder(folder: Path | None) -> Path:
    if folder is None:
        return Path(tempfile.mkdtemp(prefix="spark-lifecycle-sandbox-"))
    folder.mkdir(mode=0o700, parents=True)
    return folder.absolute()


def _node_arguments(sandbox: Sandbox, control_plane: ControlPlane, java_home: Path) -> list[str]:
    server = control_plane.internal.server("node")
    return [
        "node",
        f"--folder={sandbox.folder / 'pods'}",
        f"--certificate={server.certificate}",
        f"--key={server.key}",
        f"--client-ca={control_plane.internal.certificate}",
        f"--java-home={java_home}",
    ]


def _finish_start(sandbox: Sandbox, programs: Programs, stand_ins: dict[str, list[str]]) -> None:
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    for name, (module, *arguments) in stand_ins.items():
        command = [sys.executable, "-m", f"{__package__}.{module}", f"--kubeconfig={sandbox.kubeconfig}", *arguments]
        programs.start(name, command, environment, graceful=True)
    admin = sandbox.admin
    programs.wait_until(lambda: admin.answers("/api/v1/namespaces/default/serviceaccounts/default"), "the controllers")
    sandbox.add_driver_account("default")
    programs.wait_until(lambda: all(READY_LINE in programs.log(name) for name in stand_ins), "the stand-ins")


def _collection_of(crd_spec: Json) -> str:
    version = next(version["name"] for version in crd_spec["versions"] if version["storage"])
    return f"/apis/{crd_spec['group']}/{version}/{crd_spec['names']['plural']}"
