"""Real Spark runs a jar that we ship, with packages from a Maven repository in a folder."""

import base64
import zipfile
from pathlib import Path

import pytest

from airflow_spark_lifecycle import SparkNativeOperator
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, Ref, labels_of
from tests.backends.native.spark_submit import QUICK_START
from tests.support.tasks import Task
from tests.system.node.javac import compile_java

pytestmark = [pytest.mark.tiers("node"), pytest.mark.slow]

GROUP = "node.test"
# `unwanted` is not in the repository, so the job can only start if it is excluded.
PACKAGES = {"greeter": ["words", "unwanted"], "words": []}
# Spark's own settings would ask Maven Central first. It adds `repositories` to these.
IVY_SETTINGS = (
    '<ivysettings><settings defaultResolver="none"/><resolvers><chain name="none"/></resolvers></ivysettings>'
)


def compile_jars(folder):
    """One jar for each class."""
    compile_java((Path(__file__).parent / "java").glob("*.java"), folder)
    for compiled in folder.glob("*.class"):
        with zipfile.ZipFile(folder / f"{compiled.stem.lower()}.jar", "w") as jar:
            jar.writestr("META-INF/MANIFEST.MF", f"Manifest-Version: 1.0\nMain-Class: {compiled.stem}\n")
            jar.write(compiled, compiled.name)


def pom(name):
    def coordinates(name):
        return f"<groupId>{GROUP}</groupId><artifactId>{name}</artifactId><version>1</version>"

    needed = "".join(f"<dependency>{coordinates(each)}</dependency>" for each in PACKAGES[name])
    body = f"<modelVersion>4.0.0</modelVersion>{coordinates(name)}<dependencies>{needed}</dependencies>"
    return f"<project>{body}</project>"


def with_repository(world, folder):
    """A pod template that has the repository at /repository."""
    data, items = {}, []
    for name in PACKAGES:
        for suffix, content in {"jar": (folder / f"{name}.jar").read_bytes(), "pom": pom(name).encode()}.items():
            key = f"{name}-1.{suffix}"
            data[key] = base64.b64encode(content).decode()
            items.append({"key": key, "path": f"{GROUP.replace('.', '/')}/{name}/1/{key}"})
    world.create(CONFIG_MAPS, {"metadata": {"name": "repository"}, "binaryData": data})
    container = {"name": "spark", "volumeMounts": [{"name": "repository", "mountPath": "/repository"}]}
    volume = {"name": "repository", "configMap": {"name": "repository", "items": items}}
    return {"spec": {"containers": [container], "volumes": [volume]}}


@pytest.mark.timeout(900)
def test_an_executor_runs_a_shipped_jar_with_its_packages(world, tmp_path):
    compile_jars(tmp_path)
    (tmp_path / "ivysettings.xml").write_text(IVY_SETTINGS)
    arguments = {
        "application": tmp_path / "job.jar",
        "application_args": ["wide world"],
        "packages": f"{GROUP}:greeter:1",
        "exclude_packages": f"{GROUP}:unwanted",
        "repositories": "file:///repository",
        "files": tmp_path / "ivysettings.xml",
        # The executor has no such volume: it gets the jars from the driver.
        "driver_pod_template": with_repository(world, tmp_path),
        "image": world.tier.spark_image,
        "service_account": "spark",
        "num_executors": 1,
        "driver_memory": "512m",
        "executor_memory": "512m",
        "conf": {
            "spark.jars.ivy": "/tmp/ivy",
            "spark.jars.ivySettings": "/opt/spark/shipped/ivysettings.xml",
            "spark.ui.port": 0,
            **{f"spark.kubernetes.{role}.request.cores": "100m" for role in ("driver", "executor")},
            **{f"spark.{role}.extraJavaOptions": QUICK_START for role in ("driver", "executor")},
        },
        "spark_metrics": True,
        "kubernetes_conn_id": world.connections["worker"],
    }
    task = Task(world, lambda: SparkNativeOperator(task_id="job", name=world.name, **arguments))

    assert task.start().result()["state"] == "succeeded"

    executors = [pod for pod in world.pods.latest() if labels_of(pod)["spark-role"] == "executor"]
    assert any(f"Hello, wide world from {pod['metadata']['name']}" in task.log for pod in executors)
    assert {labels_of(pod)["task_id"] for pod in world.pods.latest()} == {"job"}
    assert task.xcoms["report"]["spark_metrics"].items() >= {"final": True, "tasks": 1}.items()
    repository = world.run(world.client.get(CONFIG_MAPS, world.namespace, "repository"))
    world.run(world.client.delete(Ref.to(CONFIG_MAPS, repository)))
    world.assert_nothing_left(drivers=1)
