from airflow_spark_lifecycle import SparkApplicationOperator
from airflow_spark_lifecycle.kube.resources import dig

API_VERSION = "sparkoperator.k8s.io/v1beta2"
CAN = {"operator", "restart", "ttl"}


def state(application):
    return dig(application, "status", "applicationState", "state")


def says_completed(application):
    return state(application) == "COMPLETED"


def manifest(world, job):
    account = world.tier.service_account or ("spark" if world.tier.has_stand_in_operators else "spark-operator-spark")
    spec = {
        "type": "Python",
        "mode": "cluster",
        "sparkVersion": "4.0.1",
        "image": job.image(world),
        "mainApplicationFile": "local:///opt/spark/examples/src/main/python/pi.py",
        "driver": {
            "coreRequest": "10m",
            "memory": "512m",
            "serviceAccount": account,
            "template": job.pod_template(world, "spark-kubernetes-driver"),
        },
        "executor": {"instances": 1, "coreRequest": "10m", "memory": "512m"},
    }
    if job.restarts:
        spec["restartPolicy"] = {
            "type": "OnFailure",
            "onFailureRetries": job.restarts,
            "onFailureRetryInterval": 1,
            "onSubmissionFailureRetries": job.restarts,
            "onSubmissionFailureRetryInterval": 1,
        }
    if job.ttl is not None:
        spec["timeToLiveSeconds"] = job.ttl
    metadata = {"name": world.name, "annotations": job.annotations}
    return {"apiVersion": API_VERSION, "kind": "SparkApplication", "metadata": metadata, "spec": spec}


def operator(world, job, **arguments):
    return SparkApplicationOperator(template_spec=manifest(world, job), **arguments)
