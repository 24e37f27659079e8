"""Real Spark gets a password by every route, prints each, and fails with them all. Then nothing else has one."""

import hashlib
import json

import pytest

from airflow_spark_lifecycle.kube.resources import Request
from tests.system.live.task import ENDED

_FROM_CONNECTIONS = ("connections", "env_vars", "arguments", "manifest_env", "profile_env")
_FROM_VARIABLES = ("secret_env", "conf", "profile_conf", "function")
PASSWORDS = {
    route: f"pw-{hashlib.sha256(route.encode()).hexdigest()[:12]}-$x 'y"
    for route in _FROM_CONNECTIONS + _FROM_VARIABLES
}

# No name here looks like a secret's, so only where a value came from can tell.
_JOB = """
import hashlib, os, sys
from pyspark import SparkConf, SparkContext
SparkContext._ensure_initialized()
found = {"connections": os.environ["CONNECTIONS_PASSWORD"], "arguments": sys.argv[1]}
found |= {name[5:].lower(): value for name, value in os.environ.items() if name.startswith("FROM_")}
found |= {key[11:]: value for key, value in SparkConf().getAll() if key.startswith("spark.from.")}
for route, value in found.items():
    print(f"By {route} came {value} which has the hash {hashlib.sha256(value.encode()).hexdigest()}", flush=True)
raise ValueError(" and ".join(found.values()))
"""


def template(route):
    return f"{{{{ conn.{route}.password }}}}" if route in _FROM_CONNECTIONS else f"{{{{ var.value.{route}_secret }}}}"


# What a failed task keeps is still there for the search.
_COMMON = {"driver": None, "keep_on_failure": True}
_INPUTS = {
    **_COMMON,
    "connections": ["connections"],
    "secret_env": {"FROM_SECRET_ENV": template("secret_env")},
    "profile": {
        "env_vars": {"FROM_PROFILE_ENV": template("profile_env")},
        "conf": {"spark.from.profile_conf": template("profile_conf")},
    },
}
_POD = {"native": True, "image": "spark:4.0.1-python3", "service_account": "spark", "driver_memory": "512m"}
_MANIFEST_ENV = [{"name": "FROM_MANIFEST_ENV", "value": template("manifest_env")}]
_NATIVE = {
    **_POD,
    "application": "leaky.py",
    "application_args": [template("arguments")],
    "env_vars": {"FROM_ENV_VARS": template("env_vars")},
    "conf": {"spark.from.conf": template("conf")},
    "driver_pod_template": {"spec": {"containers": [{"name": "spark-kubernetes-driver", "env": _MANIFEST_ENV}]}},
}
_KUBEFLOW = {
    "template_spec": {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "spec": {
            "type": "Python",
            "mode": "cluster",
            "sparkVersion": "4.0.1",
            "image": "spark:4.0.1-python3",
            "mainApplicationFile": "leaky.py",
            "arguments": [template("arguments")],
            "sparkConf": {"spark.from.conf": template("conf")},
            "driver": {
                "memory": "512m",
                "serviceAccount": "spark",
                "env": _MANIFEST_ENV,
                "envVars": {"FROM_ENV_VARS": template("env_vars")},
            },
            "executor": {"instances": 1, "memory": "512m"},
        },
    }
}
_WAITS = {
    "blocking": {},
    "deferred": {"deferrable": True},
    "handed_over": {"sensor": {"deferrable": True, "attach_log": True}},
}
_ROUTES = [route for route in PASSWORDS if route != "function"]
CASES = [
    *(
        pytest.param(_ROUTES, id=f"{backend}-{wait}", marks=pytest.mark.task(**_INPUTS, **job, **how))
        for backend, job in (("native", _NATIVE), ("kubeflow", _KUBEFLOW))
        for wait, how in _WAITS.items()
    ),
    *(
        pytest.param(
            ["function"],
            id=f"function-{wait}",
            marks=pytest.mark.task(**_COMMON, **_POD, **_WAITS[wait], function_argument=template("function")),
        )
        for wait in ("blocking", "deferred")
    ),
]


@pytest.fixture(scope="module")
def passwords(stage):
    (stage.airflow.home / "dags" / "leaky.py").write_text(_JOB)
    for route in _FROM_CONNECTIONS:
        database = {"conn_type": "postgres", "host": "db.invalid", "login": "etl", "password": PASSWORDS[route]}
        stage.airflow.request("POST", "/connections", {"connection_id": route, **database})
    for route in _FROM_VARIABLES:
        stage.airflow.request("POST", "/variables", {"key": f"{route}_secret", "value": PASSWORDS[route]})
    return PASSWORDS


def kubernetes_objects(world):
    def get(path):
        return world.run(world.client.request(Request("GET", path)))

    yield from (
        ("a version of a pod or an application", each) for each in world.pods.versions + world.applications.versions
    )
    for api in ("/api/v1", *(f"/apis/{each['preferredVersion']['groupVersion']}" for each in get("/apis")["groups"])):
        for resource in get(api)["resources"]:
            if resource["namespaced"] and "list" in resource["verbs"] and resource["name"] != "secrets":
                yield resource["name"], get(f"{api}/namespaces/{world.namespace}/{resource['name']}")


def airflows_own(airflow):
    """Its logs, and each table but those of connections and Variables."""
    logs = (path for folder in ("logs", "console") for path in (airflow.home / folder).rglob("*.log"))
    found = [(str(path), path.read_text(errors="replace")) for path in logs]
    for table in airflow.query("SELECT tablename FROM pg_tables WHERE schemaname='public'"):
        if (name := table["tablename"]) not in ("connection", "variable"):
            values = [value for row in airflow.query(f'SELECT * FROM "{name}"') for value in row.values()]
            found.append((f"table {name}", [bytes(each) if isinstance(each, memoryview) else each for each in values]))
    return found


@pytest.mark.any_airflow
@pytest.mark.parametrize("routes", CASES)
def test_leak(task, routes, passwords):
    triggers = set()
    task.airflow.until(lambda: triggers.update(task.airflow.trigger_arguments()) or task.row()["state"] in ENDED)

    assert task.ends() == "failed"
    for route in routes:
        digest = hashlib.sha256(passwords[route].encode()).hexdigest()
        assert f"By {route} came *** which has the hash {digest}" in task.log()
    assert f"ValueError: {' and '.join(['***'] * len(routes))}" in task.xcom("outcome")["message"]

    places = [*task.together(airflows_own), *kubernetes_objects(task.world), ("triggers", triggers)]
    assert {"configmaps", "pods", "sparkapplications"} <= {name for name, _ in places}
    assert any(name.startswith("table xcom") and "ValueError: ***" in str(found) for name, found in places)
    # Its start is the same however it is escaped.
    leaks = [(route, name) for name, found in places for route in passwords if passwords[route][:15] in str(found)]
    assert not leaks, json.dumps(leaks)
    task.world.remove(task.world.application())
