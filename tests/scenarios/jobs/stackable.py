from airflow_spark_lifecycle import SparkApplicationOperator
from airflow_spark_lifecycle.kube.resources import dig

API_VERSION = "spark.stackable.tech/v1alpha1"
CAN = {"operator"}


def state(application):
    return dig(application, "status", "phase")


def says_completed(application):
    return state(application) == "Succeeded"


def submit_image(tier):
    """The real submit Job needs Stackable's layout. By default the operator picks one of its own images."""
    if tier.has_stand_in_operators:
        return {"custom": tier.shell_image}
    return {"custom": tier.spark_image} if "stackable" in tier.spark_image else {}


def manifest(world, job):
    resources = {"cpu": {"min": "10m", "max": "2"}}
    spec = {
        "mode": "cluster",
        "sparkImage": {"productVersion": "4.0.1", "pullPolicy": "IfNotPresent", **submit_image(world.tier)},
        "mainApplicationFile": "local:///stackable/spark/examples/src/main/python/pi.py",
        "sparkConf": {"spark.kubernetes.driver.container.image": job.image(world)},
        "job": {"config": {"resources": resources, "retryOnFailureCount": job.restarts}},
        "driver": {"config": {"resources": resources}, "podOverrides": job.pod_template(world, "spark")},
    }
    metadata = {"name": world.name, "annotations": job.annotations}
    return {"apiVersion": API_VERSION, "kind": "SparkApplication", "metadata": metadata, "spec": spec}


def operator(world, job, **arguments):
    return SparkApplicationOperator(template_spec=manifest(world, job), **arguments)
