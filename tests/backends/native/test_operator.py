"""What SparkNativeOperator makes of its arguments, before it calls a cluster."""

from pathlib import Path

import pytest
from airflow import DAG
from airflow.providers.common.compat.openlineage.utils import spark as openlineage

from airflow_spark_lifecycle.backends.native.conf import with_prefix
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.operators.spark_application import SparkApplicationOperator
from airflow_spark_lifecycle.operators.spark_native import SparkNativeOperator
from tests.backends.native.operators import planned, prepared, rendered
from tests.backends.native.planning import AWKWARD, driver_args, driver_conf, driver_env
from tests.support.airflow_names import redact
from tests.support.offline import manifest, sent
from tests.support.tasks import Log

JOB = {"task_id": "job", "application": "local:///app/job.py", "image": "spark:4"}


@pytest.mark.parametrize(
    "arguments",
    [{"conn_id": "spark_default"}, {"deploy_mode": "client"}, {"use_krb5ccache": True, "yarn_queue": "nightly"}],
    ids=",".join,
)
def test_what_cannot_apply_is_refused_by_name(arguments):
    with pytest.raises(ValueError, match=".*".join(f"{name} can't be honoured" for name in arguments)):
        SparkNativeOperator(**JOB, **arguments)


def test_what_is_so_already_is_accepted_and_other_operators_defaults_are_ignored():
    with DAG("d", schedule=None, default_args={"conn_id": "postgres", "num_executors": 5}):
        operator = SparkNativeOperator(**JOB, deploy_mode="cluster", use_krb5ccache=False, yarn_queue=None)

    assert driver_conf(planned(operator))["spark.executor.instances"] == "5"


def test_relative_files_start_at_the_dags_folder(tmp_path):
    (tmp_path / "jobs").mkdir()
    for name, text in {"etl.py": "main", "lib.py": "lib", "spark.conf": "spark.kubernetes.namespace jobs"}.items():
        (tmp_path / "jobs" / name).write_text(text)
    dag = DAG("d", schedule=None)
    dag.fileloc = str(tmp_path / "dag.py")
    files = {
        "application": "jobs/{{ job }}.py",
        "py_files": [Path("jobs/lib.py")],
        "properties_file": "jobs/spark.conf",
    }

    result = prepared(rendered(SparkNativeOperator(**JOB | files, dag=dag), job="etl"))

    assert result.builder.job.shipped_files == {"etl.py": b"main", "lib.py": b"lib"}
    assert result.namespace == "jobs"
    with pytest.raises(ManifestError, match=r"nowhere\.py' is not a file on the worker"):
        prepared(SparkNativeOperator(**JOB | {"task_id": "other", "application": "nowhere.py"}, dag=dag))


@pytest.mark.parametrize("native_objects", [False, True])
def test_rendering_changes_only_templates(native_objects):
    values, key = [*AWKWARD, "1.10", "[1,2]"], "-----BEGIN-----\r\nabc\r\n"
    dag = DAG("d", schedule=None, render_template_as_native_obj=native_objects)
    operator = SparkNativeOperator(**JOB, application_args=[*values, "{{ ds }}"], secret_env={"KEY": key}, dag=dag)

    result = planned(rendered(operator, ds="today"))

    assert driver_args(result)[-len(values) - 1 :] == [*values, "today"]
    assert driver_env(result)["KEY"] == key


def test_secrets_are_masked_as_soon_as_they_are_rendered():
    operator = SparkNativeOperator(
        **JOB,
        secret_env={"PLAIN_NAME": "{{ word }}-declared"},
        conf={"spark.hadoop.fs.s3a.access.key": "{{ word }}-conf", "spark.app.name": "{{ word }}-public"},
        env_vars={"DB": "postgres://etl:{{ word }}-url@db.invalid/"},
        application_args=("--password", "{{ word }}-argument"),
    )
    secrets = [f"zebra-{each}" for each in ("declared", "conf", "url", "argument")]

    rendered(operator, word="zebra")

    shown = redact(str([getattr(operator, name) for name in (*operator.template_fields, "secret_env")]))
    assert [each for each in secrets if each in shown] == []
    assert "zebra-public" in shown
    assert "secret_env" not in operator.template_fields
    assert set(prepared(operator).secrets) == set(secrets)
    assert driver_env(planned(operator))["PLAIN_NAME"] == "zebra-declared"


def test_airflows_masker_is_given_no_ordinary_value():
    arguments = ["--partition_key=2031-01-01", "--tokenizer", "bert-base-uncased", "--max-tokens", "100000"]
    operator = rendered(SparkNativeOperator(**JOB, application_args=arguments, env_vars={"SECRET_NAME": "prod-db"}))
    line = "bert-base-uncased read 1000000 rows of 2031-01-01 from prod-db"

    assert redact(line) == line
    assert not prepared(operator).secrets


def test_a_regex_in_the_properties_file_covers_the_other_arguments(tmp_path):
    (path := tmp_path / "spark.properties").write_text("spark.redaction.regex (?i)card")
    operator = SparkNativeOperator(**JOB, properties_file=path, env_vars={"CARD": "4111-1111"})

    assert "4111-1111" in prepared(operator).secrets


def test_a_lineage_key_travels_in_the_secret(monkeypatch):
    transport = {"spark.openlineage.transport.auth.apiKey": "lineage-key"}
    monkeypatch.setattr(
        openlineage, "inject_transport_information_into_spark_properties", lambda own, _: own | transport
    )

    result = planned(SparkNativeOperator(**JOB, openlineage_inject_transport_info=True))

    assert driver_conf(result).items() >= transport.items()
    assert "lineage-key" not in str([result.pod, *result.dependents])
    assert "lineage-key" not in driver_conf(planned(SparkNativeOperator(**JOB))).values()


def pod_labels(planned):
    executors = with_prefix(driver_conf(planned), "spark.kubernetes.executor.label.")
    return planned.pod["metadata"]["labels"], executors


def test_the_pods_name_their_task_as_under_kubeflow():
    under_kubeflow = sent(SparkApplicationOperator(task_id="job", template_spec=manifest())).spec["driver"]["labels"]
    expected = {key: value for key, value in under_kubeflow.items() if not key.startswith(metadata_keys.PREFIX)}

    assert expected.keys() >= {"dag_id", "task_id", "run_id"}
    for labels in pod_labels(planned(SparkNativeOperator(**JOB))):
        assert labels.items() >= expected.items()


def test_the_jobs_own_labels_come_before_those_of_the_task():
    conf, template = {"spark.kubernetes.executor.label.dag_id": "mine"}, {"metadata": {"labels": {"run_id": "mine"}}}

    driver, executors = pod_labels(planned(SparkNativeOperator(**JOB, conf=conf, driver_pod_template=template)))

    assert (driver["run_id"], executors["dag_id"]) == ("mine", "mine")
    assert "mine" not in (driver["dag_id"], executors["run_id"])


@pytest.mark.parametrize("unknown", ["limit.core", "newInSpark5", "volumes.emptyDir.a.mount.readonly"])
def test_an_unknown_driver_setting_is_passed_on_with_a_warning(unknown):
    prefix = "spark.kubernetes.driver."
    known = {prefix + "volumes.emptyDir.a.mount.path": "/a", prefix + "annotateExitException": "true"}
    plain, other = (SparkNativeOperator(**JOB, conf=conf) for conf in (known, {**known, prefix + unknown: "hunter2"}))
    plain._log = plain._cached_logger = other._log = other._cached_logger = log = Log()

    expected = planned(plain)
    assert not str(log)
    result = planned(other)

    assert result.pod == expected.pod
    assert driver_conf(result)[prefix + unknown] == "hunter2"
    assert f"don't change the driver pod: {prefix}{unknown}. " in log
    assert "hunter2" not in log
