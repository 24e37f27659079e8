import json
import os

from airflow_spark_lifecycle.kube.resources import dig
from airflow_spark_lifecycle.operators.spark_native import SparkNativeOperator

API_VERSION = "v1"
CAN = set()


def says_completed(application):
    return dig(application, "status", "phase") == "Succeeded"


def kubeconfig_of(world, account):
    connection = json.loads(os.environ[f"AIRFLOW_CONN_{world.connections[account].upper()}"])
    return connection["extra"]["kube_config_path"]


def settings(world, job):
    """All but the application."""
    return {
        "name": world.name,
        "image": job.image(world),
        "service_account": world.tier.service_account or ("spark" if world.tier.has_stand_in_operators else None),
        "driver_memory": "512m",
        "conf": {"spark.kubernetes.driver.request.cores": "10m"},
        "secret_env": {"PASSPHRASE": "open sesame"},
        "driver_pod_template": job.pod_template(world, "spark-kubernetes-driver"),
    }


def operator(world, job, **arguments):
    application = "local:///opt/spark/examples/src/main/python/pi.py"
    return SparkNativeOperator(**{"application": application, **settings(world, job), **arguments})
