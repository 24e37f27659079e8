"""What depends on the version of Spark. `make test-spark` compares the same with each version's spark-submit."""

import pytest

from airflow_spark_lifecycle.errors import ManifestError
from tests.backends.native.planning import driver_conf, plan

K = "spark.kubernetes."
STEPS = "org.apache.spark.deploy.k8s.features."


def defaults(planned):
    """Those that came after 4.0."""
    container = planned.pod["spec"]["containers"][0]
    found = {
        "connect port": any(port["name"] == "spark-connect" for port in container["ports"]),
        "network policy": any(each["kind"] == "NetworkPolicy" for each in planned.dependents),
        "no escalation": container.get("securityContext") == {"allowPrivilegeEscalation": False},
    }
    return [name for name, is_there in found.items() if is_there]


@pytest.mark.parametrize(
    ("image", "version", "expected"),
    [
        ("spark:3.5.6-scala2.12-java17-ubuntu", None, []),
        ("spark:4.0.1-python3", None, []),
        ("spark:latest", None, []),
        ("acme/spark-jobs:4.2.0", None, []),
        ("apache/spark:4.1.0-preview2", None, ["connect port"]),
        (f"mirror.invalid:5000/spark-py:v4.2.0@sha256:{'0' * 64}", None, ["connect port", "network policy"]),
        ("spark:4.3.0", "4.0", []),
        ("acme/etl:1", "4.3.0", ["connect port", "network policy", "no escalation"]),
        ("acme/etl:1", "4.10", ["connect port", "network policy", "no escalation"]),
        ("acme/etl:1", 4.1, ["connect port"]),
    ],
)
def test_the_defaults_are_those_of_spark_version_or_else_of_a_stock_images_tag(image, version, expected):
    assert defaults(plan(image=image, spark_version=version)) == expected


def test_the_network_policy_can_be_left_out():
    conf = {K + "driver.pod.excludedFeatureSteps": f"com.example.Step, {STEPS}NetworkPolicyFeatureStep"}

    assert defaults(plan(spark_version="4.2", conf=conf)) == ["connect port"]


def test_a_newer_setting_is_honoured_when_the_version_is_not_known():
    conf = {
        K + "driver.annotateExitException": "true",
        K + "driver.service.publishNotReadyAddresses": "true",
        K + "securityContext.allowPrivilegeEscalation": "false",
    }

    planned = plan(conf=conf)

    assert defaults(planned) == ["no escalation"]
    assert planned.dependents[-1]["spec"]["publishNotReadyAddresses"]
    assert driver_conf(planned).items() >= conf.items()


def test_a_port_of_0_is_not_declared():
    planned = plan(spark_version="4.1", conf={"spark.ui.port": 0, "spark.connect.grpc.binding.port": 0})

    for ports in (planned.pod["spec"]["containers"][0]["ports"], planned.dependents[-1]["spec"]["ports"]):
        assert [port["name"] for port in ports] == ["driver-rpc-port", "blockmanager"]
    assert driver_conf(planned)["spark.ui.port"] == "0"


def test_a_port_that_the_template_declares_is_not_declared_twice():
    template = {"spec": {"containers": [{"ports": [{"name": "spark-connect", "containerPort": 15002}]}]}}

    ports = plan(spark_version="4.1", driver_pod_template=template).pod["spec"]["containers"][0]["ports"]

    assert [port["name"] for port in ports].count("spark-connect") == 1


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"spark_version": "four"}, "spark_version must be"),
        ({"spark_version": ["4.2"]}, "spark_version must be"),
        ({"image": "spark:{{SPARK_VERSION}}"}, "whole spark_version"),
        ({"image": "spark:{{SPARK_VERSION}}", "spark_version": "4.1"}, "whole spark_version"),
        ({"conf": {K + "driver.pod.excludedFeatureSteps": STEPS + "LocalDirsFeatureStep"}}, "LocalDirsFeatureStep"),
        ({"conf": {K + "securityContext.allowPrivilegeEscalation": "no"}}, "allowPrivilegeEscalation must be"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, named):
    with pytest.raises(ManifestError, match=named):
        plan(**arguments)
