from airflow_spark_lifecycle import SparkApplicationOperator
from airflow_spark_lifecycle.kube.resources import dig

API_VERSION = "spark.apache.org/v1"
# Its TTL runs only once the driver is gone, so it can't take an application from under a held driver.
CAN = {"operator", "restart"}


def state(application):
    return dig(application, "status", "currentState", "currentStateSummary")


def says_completed(application):
    return state(application) == "Succeeded"


def manifest(world, job):
    tolerations = {}
    if job.restarts:
        tolerations["restartConfig"] = {
            "restartPolicy": "OnFailure",
            "maxRestartAttempts": job.restarts,
            "restartBackoffMillis": 200,
        }
    spec = {
        "pyFiles": "local:///opt/spark/examples/src/main/python/pi.py",
        "runtimeVersions": {"sparkVersion": "4.0.1"},
        "sparkConf": {
            "spark.kubernetes.container.image": job.image(world),
            "spark.kubernetes.authenticate.driver.serviceAccountName": world.tier.service_account or "spark",
            "spark.kubernetes.driver.request.cores": "10m",
            "spark.driver.memory": "512m",
        },
        "driverSpec": {"podTemplateSpec": job.pod_template(world, "spark-kubernetes-driver")},
        "applicationTolerations": tolerations,
    }
    metadata = {"name": world.name, "annotations": job.annotations}
    return {"apiVersion": API_VERSION, "kind": "SparkApplication", "metadata": metadata, "spec": spec}


def operator(world, job, **arguments):
    return SparkApplicationOperator(template_spec=manifest(world, job), **arguments)
