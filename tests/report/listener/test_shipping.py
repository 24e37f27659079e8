"""What `spark_metrics` adds to a job, what it keeps of the job's own, and when it leaves the job alone."""

import base64
import copy

import pytest

from airflow_spark_lifecycle import SparkNativeOperator, SparkProfile
from airflow_spark_lifecycle.backends.builder import SparkApplicationBuilder
from airflow_spark_lifecycle.backends.manifest.move_secrets import RunSecrets
from airflow_spark_lifecycle.backends.protocol import TrackingMetadata
from airflow_spark_lifecycle.backends.registry import operator_for
from airflow_spark_lifecycle.inputs.worker_files import MAX_BYTES
from airflow_spark_lifecycle.report import listener
from airflow_spark_lifecycle.report.listener.shipping import CLASS_PATH, LISTENERS, CannotShip, in_manifest
from tests.backends.native.planning import SUBMISSION_ID, driver_conf, mounted
from tests.support.offline import APACHE, KUBEFLOW, STACKABLE, context_for, manifest, rendered
from tests.support.tasks import Log

JAR = "/opt/spark/shipped/spark-lifecycle-listener.jar"
TRACKING = TrackingMetadata("run", "jobs", SUBMISSION_ID, {}, {}, hold=True)
OWN = {LISTENERS: "io.openlineage.spark.agent.OpenLineageSparkListener, a.Audit", CLASS_PATH: "/own/*:/etc/own"}
BOTH = {
    LISTENERS: f"io.openlineage.spark.agent.OpenLineageSparkListener,a.Audit,{listener.CLASS_NAME}",
    CLASS_PATH: f"/own/*:/etc/own:{JAR}",
}


class Native:
    def __init__(self, **arguments):
        arguments = {"application": "local:///job.py", "image": "spark:4.0.1", "spark_metrics": True, **arguments}
        operator = SparkNativeOperator(task_id="job", namespace="jobs", **arguments)
        operator = rendered(operator, context := context_for(operator))
        self.log = operator._log = operator._cached_logger = Log()
        self.prepared = operator._prepare(context)
        self.build(self.prepared.builder)

    def build(self, builder):
        submission = builder.build(TRACKING)
        self.pod, self.dependents = submission.body, [body for _, body in submission.dependents]
        self.conf = driver_conf(self)

    def has_jar(self):
        return mounted(self.pod, self.dependents, JAR) == listener.JAR.read_bytes()


def builder_of(body, files=None):
    return SparkApplicationBuilder(operator_for(body["apiVersion"]), body, RunSecrets(files=files or {}))


def test_a_job_that_does_not_ask_gets_nothing():
    job = Native(spark_metrics=False)

    assert not job.prepared.spark_metrics
    assert {LISTENERS, CLASS_PATH, *listener.PROPERTIES}.isdisjoint(job.conf)


@pytest.mark.parametrize(
    "application",
    [
        {},
        {"application": "local:///job.jar", "java_class": "Job", "jars": "local:///lib.jar"},
        {"application": "spark-internal", "java_class": "Job"},
    ],
)
def test_the_jar_is_on_the_drivers_class_path_and_executors_are_not_sent_for_it(application):
    job, plain = Native(**application), Native(**application, spark_metrics=False)

    assert job.prepared.spark_metrics
    assert job.has_jar()
    assert job.conf == {**plain.conf, **listener.PROPERTIES, LISTENERS: listener.CLASS_NAME, CLASS_PATH: JAR}


@pytest.mark.parametrize("source", ["conf", "properties_file", "profile", "argument"])
def test_a_native_job_keeps_its_own_wherever_it_sets_them(source, tmp_path):
    own = {**OWN, **dict.fromkeys(listener.PROPERTIES, "own")}
    (file := tmp_path / "spark.properties").write_text("".join(f"{key}={value}\n" for key, value in own.items()))
    arguments = {
        "conf": {"conf": own},
        "properties_file": {"properties_file": file},
        "profile": {"profile": SparkProfile(conf=own)},
        "argument": {"conf": {**own, CLASS_PATH: "/overridden"}, "driver_class_path": OWN[CLASS_PATH]},
    }

    assert Native(**arguments[source]).conf.items() >= {**own, **BOTH}.items()


def test_a_relaunch_has_the_listener_once():
    job = Native(conf={LISTENERS: listener.CLASS_NAME})

    job.build(job.prepared.builder.with_memory("driver", "overhead", 2048))

    assert (job.conf[LISTENERS], job.conf[CLASS_PATH]) == (listener.CLASS_NAME, JAR)
    assert job.has_jar()


def test_a_native_job_whose_files_leave_no_room_runs_without(tmp_path):
    (tmp_path / "large").write_bytes(bytes(MAX_BYTES - 3000))

    job = Native(files=tmp_path / "large")

    assert not job.prepared.spark_metrics
    assert LISTENERS not in job.conf
    assert "runs without the listener for spark_metrics. Its jar can't be added. The job's Secret" in job.log


def test_a_native_job_on_an_older_spark_runs_without():
    job = Native(image="spark:3.4.1")

    assert not job.prepared.spark_metrics
    assert "needs Spark 3.5 or later, and the job names 3.4" in job.log


@pytest.mark.parametrize("api_version", [KUBEFLOW, APACHE, STACKABLE])
def test_a_manifest_keeps_its_own_and_mounts_the_jar(api_version):
    conf = {**OWN, "spark.jars": "local:///a.jar", "spark.kubernetes.file.upload.path": "s3a://uploads"}
    builder = builder_of(manifest(api_version, sparkConf=conf, deps={"jars": ["local:///b.jar"]}), {"job.py": b""})
    plain = builder.build(TRACKING).body["spec"]

    submission = in_manifest(builder).build(TRACKING)

    assert submission.body["spec"] == {**plain, "sparkConf": {**plain["sparkConf"], **listener.PROPERTIES, **BOTH}}
    [(_, secret)] = submission.dependents
    folder, _, name = JAR.rpartition("/")
    assert plain["sparkConf"][f"spark.kubernetes.driver.secrets.{secret['metadata']['name']}"] == folder
    assert base64.b64decode(secret["data"][name]) == listener.JAR.read_bytes()
    assert "job.py" in secret["data"]


@pytest.mark.parametrize(
    ("conf", "own"), [({}, "/stackable/spark/extra-jars/*"), ({CLASS_PATH: r"/a\$b/*"}, r"/a\$b/*")]
)
def test_stackables_class_path_stays_as_the_operator_would_pass_it(conf, own):
    builder = in_manifest(builder_of(manifest(STACKABLE, sparkConf=conf)))

    assert builder.manifest["spec"]["sparkConf"][CLASS_PATH] == f"{own}:{JAR}"


def with_template(body):
    return {**body, "metadata": {"annotations": {"spark-application.template.merge": "true"}}}


EXCLUDED = {
    "spark.kubernetes.driver.pod.excludedFeatureSteps": "org.apache.spark.deploy.k8s.features.MountSecretsFeatureStep"
}


@pytest.mark.parametrize(
    ("body", "files", "reason"),
    [
        (manifest(), {"large": bytes(MAX_BYTES - 1000)}, "would pass the 1,048,576 bytes"),
        (manifest(), {"spark-lifecycle-listener.jar": b"other"}, "another file called"),
        (manifest(sparkVersion="3.1.1"), {}, "names 3.1"),
        (manifest(APACHE, runtimeVersions={"sparkVersion": "3.4.0"}), {}, "names 3.4"),
        (manifest(STACKABLE, sparkImage={"productVersion": "3.3.0"}), {}, "names 3.3"),
        (manifest(mode="client"), {}, "cluster mode"),
        (manifest(sparkConf=EXCLUDED), {}, "MountSecretsFeatureStep"),
        (manifest(driver={"javaOptions": "-Dspark.extraListeners=a.Audit"}), {}, "Java option"),
        (manifest(driver={"volumeMounts": [{"mountPath": "/opt/spark/shipped"}]}), {}, "which the manifest uses"),
        (with_template(manifest(STACKABLE)), {}, "what a template may set"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_manifest_that_the_listener_could_fail_is_left_as_it_is(body, files, reason):
    before = copy.deepcopy(body)

    with pytest.raises(CannotShip, match=reason):
        in_manifest(builder_of(body, files))

    assert body == before


def test_a_manifest_that_overrides_its_template_gets_the_listener():
    builder = in_manifest(builder_of(with_template(manifest(STACKABLE, sparkConf=dict(OWN)))))

    assert builder.manifest["spec"]["sparkConf"].items() >= BOTH.items()
