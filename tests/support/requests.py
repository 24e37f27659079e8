"""What pods have requested by their own status, worked out apart from the product's code."""

import pendulum
from kubernetes.utils import parse_quantity

from airflow_spark_lifecycle.kube.resources import dig


def seconds_on_node(pod):
    conditions = (each for each in pod["status"].get("conditions", ()) if each["type"] == "PodScheduled")
    scheduled = next((each["lastTransitionTime"] for each in conditions), pod["metadata"]["creationTimestamp"])
    ended = max(each["state"]["terminated"]["finishedAt"] for each in pod["status"]["containerStatuses"])
    return (pendulum.parse(ended) - pendulum.parse(scheduled)).total_seconds()


def requested(pods, resource):
    """Core-seconds or GiB-seconds, of pods that have ended."""

    def amount(pod):
        requests = (dig(each, "resources", "requests", resource) or 0 for each in pod["spec"]["containers"])
        return float(sum(map(parse_quantity, requests))) / (2**30 if resource == "memory" else 1)

    return sum(amount(pod) * seconds_on_node(pod) for pod in pods)
