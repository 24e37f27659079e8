"""No argument of SparkKubernetesOperator or SparkKubernetesSensor is missed, and the migration page has them all."""

import re
import warnings
from pathlib import Path

import pytest
from airflow import DAG
from airflow.providers.cncf.kubernetes.operators.spark_kubernetes import SparkKubernetesOperator
from airflow.providers.cncf.kubernetes.sensors.spark_kubernetes import SparkKubernetesSensor

from airflow_spark_lifecycle import ManifestError, SparkApplicationOperator, SparkApplicationSensor
from airflow_spark_lifecycle.compat import BaseSensorOperator
from airflow_spark_lifecycle.migration.arguments import IGNORED, REFUSED
from tests.support.offline import APACHE, STACKABLE, arguments_of, manifest, sent
from tests.support.tasks import TaskInstance, stand_in_for_airflow

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "migration.md"
OLDER = {"api_group", "api_version", "watch"}
# The oldest provider that we support doesn't have these yet.
NEWER = {
    *("container_name_log_prefix_enabled", "durable", "log_events_on_startup", "log_formatter", "on_kill_action"),
    *("runtime_class_name", "trigger_kwargs", "xcom_sidecar_container_security_context"),
}


THEIRS = arguments_of(SparkKubernetesOperator)
HONOURED = (THEIRS | OLDER) - {*IGNORED, *REFUSED}
UNUSED = {**dict.fromkeys((*IGNORED, *REFUSED), "given"), "on_kill_action": "keep_pod"}


def operator(**arguments):
    return SparkApplicationOperator(**{"task_id": "job", "template_spec": manifest(), **arguments})


def test_every_argument_of_theirs_is_one_of_ours():
    assert len(THEIRS) >= 70
    assert arguments_of(SparkApplicationOperator, above=object) >= THEIRS | OLDER
    assert {*IGNORED, *REFUSED} <= THEIRS | NEWER
    assert arguments_of(SparkKubernetesSensor, above=BaseSensorOperator) <= arguments_of(SparkApplicationSensor)


def test_every_templated_argument_of_theirs_is_templated_here():
    assert set(SparkKubernetesOperator.template_fields) <= set(SparkApplicationOperator.template_fields)
    assert set(SparkKubernetesSensor.template_fields) <= set(SparkApplicationSensor.template_fields)


def test_partial_takes_them_all():
    with DAG("mapped"):
        SparkApplicationOperator.partial(task_id="job", **dict.fromkeys(THEIRS | OLDER)).expand(hold_driver=[True])
        names = arguments_of(SparkKubernetesSensor, above=BaseSensorOperator)
        SparkApplicationSensor.partial(task_id="sensor", **dict.fromkeys(names)).expand(hold_driver=[True])
        with pytest.raises(TypeError, match="env_varz"):
            SparkApplicationOperator.partial(task_id="misspelt", env_varz={})


def test_the_page_names_every_argument():
    assert {*HONOURED, *IGNORED, *REFUSED} - set(re.findall(r"`(\w+)`", PAGE.read_text())) == set()


def test_those_with_no_effect_warn_and_change_nothing():
    with pytest.warns(UserWarning, match="has no effect") as caught:
        result = sent(operator(**dict.fromkeys(IGNORED, "given")))

    messages = "\n".join(str(each.message) for each in caught)
    assert set(re.findall(r"^Task job: (\w+) has no effect", messages, re.MULTILINE)) == set(IGNORED)
    assert all(f"{name} has no effect" in result.log for name in IGNORED)
    assert result.spec == sent(operator()).spec


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_honoured_is_refused_by_name(name):
    with pytest.raises(ValueError, match=f"^{name} is not supported"):
        operator(**{name: UNUSED[name]})


def test_values_that_ask_for_nothing_are_not_refused():
    assert "no effect" not in sent(operator(on_kill_action="delete_pod", callbacks=[], init_container_logs=None)).log


def test_default_args_for_other_operators_only_warn_in_the_task_log():
    default_args = {**UNUSED, "api_version": "v1", "image": "python:3", "gcp_conn_id": "other", "mode": "reschedule"}
    with DAG("mixed", default_args=default_args), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        apache = operator(template_spec=manifest("spark.apache.org/v1beta1"))

    result = sent(apache)

    assert all(f"{name} has no effect" in result.log for name in UNUSED)
    assert "api_version is 'v1'" in result.log
    assert result.spec["image"] == "spark:4.0.1"


EFFECTS = {
    "image": ("other:1", lambda sent: sent.spec["image"]),
    "code_path": ("local:///other.py", lambda sent: sent.spec["mainApplicationFile"]),
    "termination_grace_period": (7, lambda sent: sent.spec["driver"]["terminationGracePeriodSeconds"]),
    "namespace": ("other", lambda sent: sent.body["metadata"]["namespace"]),
    "name": ("other", lambda sent: sent.job.name),
    "random_name_suffix": (False, lambda sent: not sent.job.exact_name),
    "get_logs": (False, lambda sent: sent.job.logs),
    "reattach_on_restart": (False, lambda sent: sent.job.reattach),
    "delete_on_termination": (False, lambda sent: not sent.job.origin.options.keep_succeeded),
    "startup_timeout_seconds": (11, lambda sent: sent.job.origin.options.startup_seconds),
    "schedule_timeout_seconds": (12, lambda sent: sent.job.origin.options.queue_seconds),
    "watch": (False, lambda sent: not sent.job.origin.handed_over),
}


@pytest.mark.parametrize("route", ["direct", "default_args", "partial"])
@pytest.mark.parametrize("name", EFFECTS)
def test_honoured(name, route):
    value, read = EFFECTS[name]
    with DAG("honoured", default_args={name: value} if route == "default_args" else {}):
        if route == "partial":
            mapped = SparkApplicationOperator.partial(task_id="job", **{name: value}).expand(template_spec=[manifest()])
            task = mapped.unmap({"template_spec": manifest()})
        else:
            task = operator(**({name: value} if route == "direct" else {}))

    assert read(sent(task)) == value


@pytest.mark.parametrize("is_mapped", [False, True])
def test_default_args_that_replace_a_field_of_the_manifest_warn(is_mapped):
    """SparkKubernetesOperator replaces the image too, so a DAG may rely on it."""
    unpinned = manifest(image=None)
    with DAG("mixed", default_args={"image": "python:3", "code_path": "local:///job.py"}):
        task = operator()
        if is_mapped:
            mapped = SparkApplicationOperator.partial(task_id="mapped").expand(template_spec=[manifest()])
            task = mapped.unmap({"template_spec": manifest()})
        quiet = operator(task_id="unpinned", template_spec=unpinned), operator(task_id="own", image="spark:4.1")
        opted_out = operator(task_id="opted_out", image=None)

    result = sent(task)

    assert result.spec["image"] == "python:3"
    assert len(result.own_lines) == 1
    assert "image comes from default_args, and replaces" in result.log
    assert [sent(each).own_lines for each in quiet] == [[], []]
    assert sent(opted_out).spec["image"] == "spark:4.0.1"


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ({"application_file": manifest()}, {"template_spec": manifest(APACHE)}),
        ({"wait_for_completion": True}, {"watch": False}),
        ({"queue_timeout_seconds": 5}, {"schedule_timeout_seconds": 6}),
    ],
)
def test_an_argument_that_another_overrules_warns(winner, loser):
    with pytest.warns(UserWarning, match=f"{next(iter(loser))} has no effect: {next(iter(winner))} is set"):
        operator(**winner, **loser)


def test_the_older_api_arguments_must_agree_with_the_manifest():
    assert not sent(
        operator(api_group="sparkoperator.k8s.io", api_version="v1beta2", watch=True)
    ).job.origin.handed_over
    with pytest.raises(ManifestError, match="api_version is 'v1beta1'"):
        sent(operator(api_version="v1beta1"))


def test_image_is_refused_where_the_manifest_has_no_such_field():
    with pytest.raises(ManifestError, match="image is for Kubeflow"):
        sent(operator(template_spec=manifest(STACKABLE), image="other:1"))


def test_an_xcom_sidecar_is_refused_because_its_value_would_not_be_returned():
    with_sidecar = manifest(driver={"sidecars": [{"name": "airflow-xcom-sidecar", "image": "alpine"}]})
    with pytest.raises(ManifestError, match="do_xcom_push"):
        sent(operator(template_spec=with_sidecar, do_xcom_push=True))


def test_namespace_is_the_arguments_then_the_manifests_then_the_connections(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_TEAM", '{"conn_type": "kubernetes", "extra": {"namespace": "team"}}')
    nowhere = {**manifest(), "metadata": {}}
    cases = ({"namespace": "argument"}, {}, {"template_spec": nowhere})

    assert [sent(operator(kubernetes_conn_id="team", **each)).job.namespace for each in cases] == [
        "argument",
        "jobs",
        "team",
    ]


def test_pods_get_the_same_labels_as_there(monkeypatch):
    stand_in_for_airflow(monkeypatch)
    task = operator(task_id="Ünïcode." + "x" * 80)
    ti = TaskInstance("manual__2026-01-02T03:04:05+00:00", task.task_id, 3, 2, 1, dag_id="日本語")
    theirs = SparkKubernetesOperator._get_ti_pod_labels({"ti": ti, "run_id": ti.run_id, "dag": None})
    theirs["dag_id"] = theirs["dag_id"].removeprefix("-")  # The API server refuses theirs.

    spec = sent(task, ti=ti).spec
    apache = operator(task_id=task.task_id, template_spec=manifest(APACHE))
    conf = sent(apache, ti=ti).spec["sparkConf"]

    for role in ("driver", "executor"):
        assert spec[role]["labels"].items() >= theirs.items()
        assert {key: conf[f"spark.kubernetes.{role}.label.{key}"] for key in theirs} == theirs
