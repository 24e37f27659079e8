"""Plan a job, and read a plan as the kubelet would."""

import base64
import re

from airflow_spark_lifecycle.backends.native import properties
from airflow_spark_lifecycle.backends.native.builder import plan_driver
from airflow_spark_lifecycle.backends.native.job import SparkJob
from airflow_spark_lifecycle.backends.protocol import TrackingMetadata
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, NETWORK_POLICIES, PODS, SECRETS, SERVICES
from airflow_spark_lifecycle.masking import KnownSecrets

RESOURCES = {each.kind: each for each in (PODS, CONFIG_MAPS, SECRETS, SERVICES, NETWORK_POLICIES)}
SUBMISSION_ID = "0123456789abcdef0123456789abcdef"
AWKWARD = [
    *("", " ", " padded\t", "two\nlines\n", "\"double\" 'single'", "back\\slash\\", "\\u0041", "a=b:c #d !e"),
    *("$(SPARK_APPLICATION_ID)", "$$", "$$(X)", "$", "$é", "--conf", "@file", "*", "日本語 עברית 🙂"),
]


def job(**arguments):
    return SparkJob(**{"application": "local:///app/job.py", "image": "spark:4", **arguments})


def plan(spark_job=None, *, submission_id=SUBMISSION_ID, namespace="jobs", labels=None, known=None, **arguments):
    tracking = TrackingMetadata("run", namespace, submission_id, labels or {}, annotations={}, hold=False)
    return plan_driver(spark_job or job(**arguments), tracking, known or KnownSecrets(), "the key of the tests")


def create(admin, planned):
    for manifest in (*planned.dependents, planned.pod):
        admin.create(RESOURCES[manifest["kind"]].path(manifest["metadata"]["namespace"]), manifest)


def stored(objects, name, key):
    [holder] = [each for each in objects if each["metadata"]["name"] == name]
    if holder["kind"] == "ConfigMap" and key in holder.get("data", {}):
        return holder["data"][key].encode()
    return base64.b64decode(holder["data" if holder["kind"] == "Secret" else "binaryData"][key])


def mounted(pod, objects, path):
    folder, _, file_name = path.rpartition("/")
    mounts = [mount for container in pod["spec"]["containers"] for mount in container.get("volumeMounts", [])]
    [name] = [mount["name"] for mount in mounts if mount["mountPath"] == folder]
    [volume] = [volume for volume in pod["spec"]["volumes"] if volume["name"] == name]
    source = volume.get("configMap") or volume["secret"]
    [key] = [item["key"] for item in source["items"] if item["path"] == file_name]
    return stored(objects, source.get("name") or source["secretName"], key)


def expand(text, variables):
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text)


def driver_env(planned):
    variables = {}
    for variable in planned.pod["spec"]["containers"][0]["env"]:
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            variables[variable["name"]] = stored(planned.dependents, reference["name"], reference["key"]).decode()
        else:
            variables[variable["name"]] = expand(variable.get("value", ""), variables)
    return variables


def driver_args(planned):
    variables = driver_env(planned)
    return [expand(arg, variables) for arg in planned.pod["spec"]["containers"][0]["args"]]


def driver_conf(planned):
    conf = properties.load(mounted(planned.pod, planned.dependents, "/opt/spark/conf/spark.properties").decode())
    args = driver_args(planned)
    options = args[args.index("--properties-file") + 2 :]
    while options[0] == "--conf":
        key, _, conf[key] = options[1].partition("=")
        options = options[2:]
    return conf


def executor_env(planned):
    """The variables that the executors get from the Secret."""
    conf, prefix = driver_conf(planned), "spark.kubernetes.executor.secretKeyRef."
    references = {key.removeprefix(prefix): value for key, value in conf.items() if key.startswith(prefix)}
    return {name: stored(planned.dependents, *value.split(":")).decode() for name, value in references.items()}
