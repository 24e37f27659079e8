"""Spark's own submission. Starting a JVM costs far more than submitting, so one JVM serves many."""

import contextlib
import dataclasses
import os
import subprocess
import uuid
from pathlib import Path

import pyspark
import yaml
from py4j.java_gateway import GatewayParameters, JavaGateway
from py4j.protocol import Py4JJavaError

from airflow_spark_lifecycle.sandbox import tools
from airflow_spark_lifecycle.sandbox.admin import Admin
from airflow_spark_lifecycle.sandbox.cluster import Sandbox

QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
K = "spark.kubernetes."
_HOME = Path(pyspark.__file__).parent
_FLAGS = {
    "java_class": "--class",
    **{
        name: f"--{name.replace('_', '-')}"
        for name in (
            *("name", "py_files", "files", "jars", "archives", "repositories", "driver_class_path", "driver_memory"),
            *("executor_memory", "executor_cores", "num_executors", "proxy_user", "principal", "keytab"),
            "exclude_packages",
        )
    },
}


def under(prefix, settings):
    return {prefix + key: value for key, value in settings.items()}


@contextlib.contextmanager
def spark_submit(kubeconfig, folder):
    """Gives `submit(job, namespace, pod_name)`, which calls the class that the spark-submit script runs.

    Once for each namespace: Spark names the driver's ConfigMap once for each JVM.
    """
    master = f"k8s://{Admin(kubeconfig).cluster['server']}"
    with _jvm(_with_token(kubeconfig), folder) as gateway:

        def submit(job, namespace, pod_name):
            words = ["--master", master, *_arguments(job, namespace, pod_name, folder)]
            array = gateway.new_array(gateway.jvm.String, len(words))
            for index, word in enumerate(words):
                array[index] = str(word)
            try:
                gateway.jvm.org.apache.spark.deploy.SparkSubmit().doSubmit(array)
            except Py4JJavaError as error:
                # Its text comes from the JVM, which is gone by the time that pytest asks for it.
                raise AssertionError(str(error)) from None

        yield submit


def _with_token(kubeconfig):
    """Spark 3.5 can't read the elliptic-curve key of the test cluster's admin."""
    cluster, name = Sandbox(kubeconfig.parent), f"submitter-{uuid.uuid4().hex[:8]}"
    binding = {
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }
    cluster.admin.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": name}})
    cluster.admin.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
    return cluster.kubeconfig_for("default", name)


@contextlib.contextmanager
def _jvm(kubeconfig, folder):
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "LC_ALL": "C.UTF-8",
        "KUBECONFIG": str(kubeconfig),
        "SPARK_HOME": str(_HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    java = [tools.java_home() / "bin" / "java", *QUICK_START.split(), "-cp", f"{_HOME}/jars/*"]
    # It listens on loopback, prints its port and its token, and exits when its input closes.
    command = [*java, "py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", "0"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, cwd=folder, text=True, **pipes) as process:
        port, token = int(process.stdout.readline()), process.stdout.readline().strip()
        parameters = GatewayParameters(port=port, auth_token=token, enable_memory_management=False)
        with contextlib.closing(JavaGateway(gateway_parameters=parameters)) as gateway:
            yield gateway


def _arguments(job, namespace, pod_name, folder):
    given = dataclasses.asdict(job)
    conf = {
        **under(K, {"namespace": namespace, "driver.pod.name": pod_name, "container.image": job.image}),
        K + "submission.waitAppCompletion": "false",
        **(job.conf or {}),
        **under(K + "driverEnv.", job.env_vars or {}),
    }
    if job.service_account:
        conf[K + "authenticate.driver.serviceAccountName"] = job.service_account
    for role in ("driver", "executor"):
        if template := given[f"{role}_pod_template"]:
            (folder / role).write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Pod", **template}))
            conf[f"{K}{role}.podTemplateFile"] = folder / role
    (folder / "spark.properties").write_text(job.properties or "")
    return [
        *("--deploy-mode", "cluster", "--properties-file", folder / "spark.properties"),
        *(word for name, flag in _FLAGS.items() if given[name] for word in (flag, given[name])),
        *(word for key, value in conf.items() for word in ("--conf", f"{key}={value}")),
        *(job.application, *(job.application_args or ())),
    ]
