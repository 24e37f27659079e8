"""A profile under the native operator and the decorator, and the ways in which Airflow hands one to a task."""

import copy
import dataclasses
import json

import pytest
from airflow import DAG
from airflow.serialization import serialized_objects
from kubernetes.client import V1Toleration

from airflow_spark_lifecycle import ManifestError, SparkNativeOperator, SparkProfile
from airflow_spark_lifecycle.decorators.spark import spark_on_kubernetes_task
from tests.backends.native.operators import planned, rendered
from tests.backends.native.planning import driver_args, driver_conf, driver_env, executor_env, mounted, plan
from tests.inputs.sql.packed import statements_in
from tests.support.airflow_names import redact
from tests.support.offline import context_for
from tests.support.profiles import GPU, SPOT, TEAM

JOB = {"task_id": "job", "application": "local:///app/job.py"}


def executor_template(result):
    return json.loads(mounted(result.pod, result.dependents, "/opt/spark/pod-template/pod-spec-template.yml"))


def test_a_profile_fills_in_both_roles():
    result = planned(SparkNativeOperator(**JOB, profile=TEAM))

    metadata, spec, conf = result.pod["metadata"], result.pod["spec"], driver_conf(result)
    assert (spec["containers"][0]["image"], spec["serviceAccountName"]) == ("team:1", "team")
    assert (spec["imagePullSecrets"], spec["nodeSelector"]) == ([{"name": "registry"}], TEAM.node_selector)
    assert (metadata["labels"]["team"], metadata["annotations"]["cost"]) == ("data", "42")
    assert driver_env(result)["TZ"] == executor_env(result)["TZ"] == "UTC"
    assert (conf["spark.sql.shuffle.partitions"], conf["spark.kubernetes.executor.label.team"]) == ("8", "data")
    for pod in (spec, executor_template(result)["spec"]):
        assert (pod["tolerations"], pod["priorityClassName"]) == ([SPOT, GPU], "batch")


def test_the_task_wins_key_by_key_however_it_spells_a_setting(tmp_path):
    (properties := tmp_path / "spark.properties").write_text("spark.driver.memory 3g")
    own_spot = {"key": "spot", "value": "never"}
    template = {
        "metadata": {"labels": {"team": "mine"}, "annotations": {"owner": "me"}},
        "spec": {
            "containers": [{"env": [{"name": "TZ", "value": "CET"}]}],
            "serviceAccountName": "mine",
            "nodeSelector": {"pool": "mine"},
            "tolerations": [own_spot],
            "priorityClassName": "urgent",
        },
    }
    profile = SparkProfile(extends=TEAM, conf={"spark.kubernetes.driver.container.image": "team:driver"})
    operator = SparkNativeOperator(
        **JOB,
        profile=profile,
        image="mine:1",
        conf={"spark.kubernetes.container.image.pullSecrets": "mine"},
        properties_file=properties,
        secret_env={"STAGE": "staging"},
        driver_pod_template=template,
    )

    result = planned(operator)

    metadata, spec, conf = result.pod["metadata"], result.pod["spec"], driver_conf(result)
    assert (spec["containers"][0]["image"], spec["serviceAccountName"]) == ("mine:1", "mine")
    assert spec["imagePullSecrets"] == [{"name": "mine"}, {"name": "registry"}]
    assert (spec["tolerations"], spec["priorityClassName"]) == ([own_spot, GPU], "urgent")
    assert spec["nodeSelector"] == {"pool": "mine", "arch": "arm"}
    assert metadata["labels"].items() >= {"team": "mine", "tier": "batch"}.items()
    assert metadata["annotations"].items() >= {"owner": "me", "cost": "42"}.items()
    assert driver_env(result).items() >= {"TZ": "CET", "STAGE": "staging"}.items()
    assert (conf["spark.driver.memory"], conf["spark.sql.shuffle.partitions"]) == ("3g", "8")
    assert conf["spark.kubernetes.executor.node.selector.pool"] == "spark"
    assert executor_template(result)["spec"]["priorityClassName"] == "batch"
    assert template["spec"]["tolerations"] == [own_spot]


def test_a_profile_extends_another_key_by_key():
    big = SparkProfile(
        extends=TEAM,
        conf={"spark.driver.memory": "8g"},
        image_pull_secrets="other",
        tolerations=[V1Toleration(key="gpu", value="h100", toleration_seconds=5)],
    )

    assert big.conf == {"spark.sql.shuffle.partitions": "8", "spark.driver.memory": "8g"}
    assert big.tolerations == ({"key": "gpu", "value": "h100", "tolerationSeconds": 5}, SPOT)
    assert (big.image, big.image_pull_secrets) == ("team:1", ("other", "registry"))
    assert TEAM.conf["spark.driver.memory"] == "2g"
    assert dataclasses.replace(SparkProfile(image="mine"), extends=TEAM) == dataclasses.replace(TEAM, image="mine")


def test_a_profile_beats_the_one_that_it_extends_however_each_spells_a_setting():
    base = SparkProfile(extends=TEAM, conf={"spark.kubernetes.driver.node.selector.arch": "base"})
    conf = {
        "spark.kubernetes.container.image": "mine:1",
        "spark.kubernetes.authenticate.driver.serviceAccountName": "mine",
        "spark.kubernetes.driverEnv.TZ": "CET",
        "spark.kubernetes.node.selector.pool": "mine",
    }

    result = planned(
        SparkNativeOperator(**JOB, profile=SparkProfile(extends=base, conf=conf, node_selector={"arch": "x86"}))
    )

    spec = result.pod["spec"]
    assert (spec["containers"][0]["image"], spec["serviceAccountName"]) == ("mine:1", "mine")
    assert spec["nodeSelector"] == {"pool": "mine", "arch": "x86"}
    assert (driver_env(result)["TZ"], executor_env(result)["TZ"]) == ("CET", "UTC")


def test_the_jobs_overhead_factor_beats_the_profiles_overhead_for_that_role():
    profile = SparkProfile(
        image="team:1", conf={f"spark.{role}.memoryOverhead": "1g" for role in ("driver", "executor")}
    )

    conf = driver_conf(
        planned(SparkNativeOperator(**JOB, profile=profile, conf={"spark.executor.memoryOverheadFactor": 2}))
    )

    assert (conf["spark.driver.memoryOverhead"], conf.get("spark.executor.memoryOverhead")) == ("1g", None)


def test_a_tasks_output_in_secret_env_makes_it_upstream():
    with DAG("d", schedule=None):
        token = SparkNativeOperator(**JOB | {"task_id": "token"})
        job = SparkNativeOperator(**JOB, secret_env={"TOKEN": token.output})

    assert job.upstream_task_ids == {"token"}
    assert "secret_env" not in job.template_fields


def test_a_profile_is_rendered_for_one_task_alone_and_its_secrets_are_masked():
    profile = SparkProfile(image="team:{{ tag }}", env_vars={"DB_PASSWORD": "{{ tag }}-okapi", "VERSION": "{{ tag }}"})
    dag = DAG("d", schedule=None, render_template_as_native_obj=True)

    result = planned(rendered(SparkNativeOperator(**JOB, profile=profile, dag=dag), tag="1.10"))

    assert (result.pod["spec"]["containers"][0]["image"], driver_env(result)["VERSION"]) == ("team:1.10", "1.10")
    assert redact("1.10-okapi") == "***"
    assert "okapi" not in str(result.pod) + repr(profile)
    assert profile.image == "team:{{ tag }}"


def test_default_args_reach_the_decorator_and_another_operators_profile_is_ignored():
    def count(spark): ...

    with DAG("d", schedule=None, default_args={"profile": TEAM}):
        decorated = spark_on_kubernetes_task(count)().operator
        without = SparkNativeOperator(**JOB, profile=None)
    with DAG("dbt", schedule=None, default_args={"profile": "warehouse"}):
        beside_dbt = SparkNativeOperator(**JOB)

    assert planned(decorated).pod["spec"]["priorityClassName"] == "batch"
    assert without.profile is beside_dbt.profile is None
    with pytest.raises(ManifestError, match="profile must be a SparkProfile, not dict"):
        SparkNativeOperator(**JOB, profile={"image": "team:1"})


def test_a_serialized_dag_is_the_same_at_each_parse_and_has_no_secret_of_a_profile():
    def stored():
        profile = SparkProfile(extends=TEAM, conf={"spark.hadoop.fs.s3a.secret.key": "hunter22"})
        with DAG("stored", schedule=None, default_args={"profile": profile}) as dag:
            SparkNativeOperator(**JOB)
            SparkNativeOperator.partial(task_id="mapped", profile=profile).expand(application=["a.py"])
        return json.dumps(serializer.to_dict(copy.deepcopy(dag)))

    serializer = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
    first, second = stored(), stored()

    assert first == second
    assert "hunter22" not in first
    assert serializer.from_dict(json.loads(first)).task_dict.keys() == {"job", "mapped"}


def test_a_sql_file_is_rendered_and_travels_in_the_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps({"conn_type": "postgres", "host": "db", "password": "tr0ub4dr"}))
    (tmp_path / "day.sql").write_text("'{{ ds }}'")
    (tmp_path / "daily.sql").write_text("SELECT {% include 'day.sql' %}, '{{ params.table }}';")
    dag = DAG("d", schedule=None, template_searchpath=[str(tmp_path)])
    operator = SparkNativeOperator(task_id="job", application="daily.sql", connections=["shop"], profile=TEAM, dag=dag)

    result = plan(operator._prepare(context_for(operator, ds="monday", params={"table": "orders"})).builder.job)

    program = mounted(result.pod, result.dependents, driver_args(result)[-1].removeprefix("file://"))
    assert statements_in(program) == ["SELECT 'monday', 'orders'"]
    assert not any("binaryData" in each for each in result.dependents)
    assert (driver_env(result)["SHOP_PASSWORD"], redact("tr0ub4dr")) == ("tr0ub4dr", "***")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"conf": ["spark.a"]}, "profile.conf must be a dict"),
        ({"conf": {"fs.s3a.endpoint": "x"}}, "profile.conf has 'fs.s3a.endpoint'"),
        ({"labels": {"team": "data science"}}, r"profile.labels\['team'\]: a label's value"),
        ({"env_vars": {"A B": "c"}}, r"profile.env_vars\['A B'\]: a variable's name"),
        ({"tolerations": SPOT}, "profile.tolerations must be a list"),
        ({"tolerations": [{"toleration_seconds": 1}]}, "must be a dict with some of key"),
        ({"extends": {}}, "extends must be a SparkProfile"),
    ],
)
def test_a_bad_field_is_named(fields, message):
    with pytest.raises(ManifestError, match=message):
        planned(SparkNativeOperator(**JOB, profile=SparkProfile(image="team:1", **fields)))
