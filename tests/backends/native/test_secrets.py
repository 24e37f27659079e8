"""Where a native job's values are stored, and who may call its driver."""

import base64
import json
import re

import pytest

from airflow_spark_lifecycle.backends.native import properties
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.masking import KnownSecrets
from tests.backends.native.planning import (
    driver_args,
    driver_conf,
    driver_env,
    executor_env,
    expand,
    job,
    mounted,
    plan,
)

K = "spark.kubernetes."
PASSWORD = "Hunter2 $(HOME)'s $$"
KNOWN = KnownSecrets((PASSWORD, "postgres"), (PASSWORD, "postgres"))


def with_sidecar(**fields):
    return {"spec": {"containers": [{"name": "a"}, {"name": "b", **fields}]}}


def outside_the_secret(planned):
    """Also what the driver will write into its executors' pods."""
    conf = driver_conf(planned)
    template = conf.get(K + "executor.podTemplateFile")
    copied = {key: value for key, value in conf.items() if key.startswith(("spark.executor", "spark.ssl", K))}
    rest = [each for each in (planned.pod, *planned.dependents) if each["kind"] != "Secret"]
    return json.dumps([rest, copied, template and mounted(planned.pod, planned.dependents, template).decode()])


def in_the_secret(planned):
    return b"\n".join(base64.b64decode(value) for value in planned.dependents[0]["data"].values()).decode()


@pytest.mark.parametrize(
    "arguments",
    [
        {"secret_env": {"PLAIN": "hunter2"}},
        {"env_vars": {"FOO_KEY": "hunter2"}},
        {"conf": {"spark.executorEnv.FOO_KEY": "hunter2"}},
        {"conf": {"spark.shop.stripe.key": "hunter2"}},
        {"conf": {"spark.shop.stripe.key": " hunter2 "}},
        {"conf": {"spark.driver.extraJavaOptions": "-Dpin=hunter2"}},
        {"properties": "spark.shop.pin hunter2"},
        {"shipped_files": {"prod.env": b"PIN=hunter2"}},
        {"driver_pod_template": with_sidecar(env=[{"name": "PIN", "value": "hunter2"}])},
        {"executor_pod_template": with_sidecar(env=[{"name": "PIN", "value": "hunter2"}])},
        # These go by their names, since nothing else tells.
        {"application_args": ["--password", "hunter2"]},
        {"conf": {"spark.executor.extraJavaOptions": "-Ddb.password=hunter2"}},
        {"conf": {"spark.ssl.keyPassword": "hunter2"}},
    ],
    ids=str,
)
def test_a_value_that_airflow_does_not_know_is_only_in_the_secret_too(arguments):
    planned = plan(**arguments)

    assert "hunter2" not in outside_the_secret(planned) + repr(planned) + repr(job(**arguments))
    assert "hunter2" in in_the_secret(planned)


def test_only_an_argument_with_a_secret_goes_through_a_variable():
    arguments = ["--day", "$(DAY)", f"${PASSWORD}", "x"]

    planned = plan(application_args=arguments, known=KNOWN)

    assert "Hunter2" not in outside_the_secret(planned)
    assert driver_args(planned)[-4:] == arguments
    assert "--day" in planned.pod["spec"]["containers"][0]["args"]


def test_a_templates_references_are_expanded_around_a_secret():
    env = [{"name": "HOST", "value": "db$$"}, {"name": "URL", "value": f"$(HOST)/$$(HOST)/${PASSWORD}"}]
    container = {"name": "spark", "env": env, "command": ["run", f"$(HOST):{PASSWORD}"]}

    planned = plan(driver_pod_template={"spec": {"containers": [container]}}, known=KNOWN)

    assert "Hunter2" not in outside_the_secret(planned)
    variables = driver_env(planned)
    assert variables["URL"] == f"db$/$(HOST)/${PASSWORD}"
    assert expand(planned.pod["spec"]["containers"][0]["command"][1], variables) == f"db$:{PASSWORD}"


def test_an_executors_java_option_with_a_secret_becomes_a_variable_of_its_own():
    options = f'-Da="b c" -Dpin={PASSWORD} "-Durl=x {PASSWORD}" -Did={{{{APP_ID}}}}'

    planned = plan(conf={"spark.executor.extraJavaOptions": options}, known=KNOWN)

    assert driver_conf(planned)["spark.executor.extraJavaOptions"] == '-Da="b c" -Did={{APP_ID}}'
    moved = [value for name, value in executor_env(planned).items() if name.startswith("SPARK_JAVA_OPT_")]
    assert moved == [f"-Dpin={PASSWORD}", f"-Durl=x {PASSWORD}"]


def test_a_variable_that_spark_reads_as_a_property_stays_one():
    conf = {"spark.executorEnv.OMP_NUM_THREADS": "4", "spark.executorEnv.MODE": "slow"}

    assert driver_conf(plan(conf=conf)).keys() & conf.keys() == {"spark.executorEnv.OMP_NUM_THREADS"}
    assert driver_conf(plan(conf={**conf, "spark.master": "local[2]"})).items() >= conf.items()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"conf": {K + "driver.annotation.pin": PASSWORD}}, "annotations.pin"),
        ({"conf": {K + "executor.annotation.pin": PASSWORD}}, "executor.annotation.pin"),
        ({"conf": {K + "driver.service.annotation.db": "jdbc://etl:postgres@db"}}, "Service.metadata.annotations.db"),
        ({"conf": {"spark.rpc.pin": PASSWORD}}, "spark.rpc.pin"),
        ({"executor_pod_template": with_sidecar(livenessProbe={"exec": {"command": [PASSWORD]}})}, "livenessProbe"),
    ],
)
def test_a_credential_that_a_pod_has_to_show_is_refused(arguments, named):
    with pytest.raises(ManifestError, match=rf"{named}.*secret_env") as refusal:
        plan(**arguments, known=KNOWN)

    assert "Hunter2" not in str(refusal.value)
    assert plan(**arguments, known=KnownSecrets(KNOWN.masked))


def test_a_password_that_is_an_everyday_word_or_a_name_refuses_nothing():
    secrets = ("prod-db-2024-keys", "postgres")
    conf = {
        K + "driver.label.source": "postgres",
        K + "executor.annotation.note": "reads postgres",
        K + "executor.secrets.prod-db-2024-keys": "/keys",
        K + "executor.secretKeyRef.PIN": "prod-db-2024-keys:pin",
        K + "container.image.pullSecrets": "prod-db-2024-keys",
    }

    planned = plan(image="acme/postgres-etl:1", conf=conf, known=KnownSecrets(secrets, secrets))

    assert planned.pod["spec"]["containers"][0]["image"] == "acme/postgres-etl:1"
    assert driver_conf(planned).items() >= conf.items()


def test_the_ui_shows_no_credential():
    conf = {"spark.shop.key": PASSWORD, "spark.driver.extraJavaOptions": f"-Dshop.pin={PASSWORD} -Dshop.day=1"}

    regex = driver_conf(plan(conf=conf, application_args=[PASSWORD], known=KNOWN))["spark.redaction.regex"]

    assert all(re.search(regex, name) for name in (*conf, "shop.pin", "sun.java.command", "spark.db.Password"))
    assert not re.search(regex, "shop.day")
    assert "spark.redaction.regex" not in driver_conf(plan(known=KNOWN))


def test_the_driver_and_its_executors_share_a_key_that_is_only_in_the_secret():
    planned = plan()

    conf = driver_conf(planned)
    key = mounted(planned.pod, planned.dependents, conf["spark.authenticate.secret.file"])
    assert (conf["spark.authenticate"], conf["spark.ui.killEnabled"]) == ("true", "false")
    assert executor_env(planned) == {"_SPARK_AUTH_SECRET": base64.b64encode(key).decode()}
    assert key.decode() not in outside_the_secret(planned)


@pytest.mark.parametrize(
    ("conf", "added"),
    [
        ({"spark.authenticate": "false", "spark.ui.killEnabled": "true"}, {}),
        ({"spark.authenticate.secret.file": "/own/key"}, {"spark.authenticate": "true"}),
        ({"spark.master": "local[1]"}, {"spark.authenticate": "true"}),
    ],
)
def test_the_jobs_own_settings_win(conf, added):
    planned = plan(conf=conf)

    found = properties.load(mounted(planned.pod, planned.dependents, "/opt/spark/conf/spark.properties").decode())
    assert found.items() >= conf.items()
    assert {key: found[key] for key in found.keys() - conf.keys() if key.startswith("spark.auth")} == added
    assert executor_env(planned) == {}
