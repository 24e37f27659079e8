"""Reads what `check` prints."""

from airflow_spark_lifecycle.kube.resources import Resource

ACCOUNTS = Resource("v1", "serviceaccounts", "ServiceAccount")


def statuses(result, component=""):
    return {each["check"]: each["status"] for each in result.json["checks"] if each["check"].startswith(component)}


def finding(result, component):
    [found] = [each for each in result.json["checks"] if each["check"].startswith(component)]
    return found
