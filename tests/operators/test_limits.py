"""Airflow walks an operator's arguments in full, so a dict that is past the limits is refused before it does."""

import pytest
import yaml
from airflow import DAG

from airflow_spark_lifecycle import ManifestError, SparkApplicationOperator, SparkNativeOperator
from tests.support.offline import context_for, manifest, rendered, sent

NATIVE = {"application": "local:///job.py", "image": "spark:4"}


def nested(wrap, levels):
    value = ["leaf"]
    for _ in range(levels):
        value = wrap(value)
    return value


def cycle():
    value = []
    value.append(value)
    return value


# Made on demand, since pytest would never finish printing some of them.
BAD = {
    "shared parts": (lambda: nested(lambda inner: [inner, inner], 50), "limit of 50,000 values"),
    "shared text": (lambda: ["a" * 100_000] * 40_000, "limit of 1 MiB"),
    "cycle": (cycle, "contains itself"),
    "deep": (lambda: nested(lambda inner: [inner], 5000), "limit of 64 levels"),
}


@pytest.fixture(params=BAD)
def bad(request):
    with DAG("limits"):
        yield BAD[request.param]


@pytest.mark.parametrize("argument", ["template_spec", "application_file"])
@pytest.mark.parametrize("make", [SparkApplicationOperator, SparkApplicationOperator.partial], ids=["task", "partial"])
def test_a_manifest_is_refused_when_the_task_is_made(bad, make, argument):
    value, problem = bad

    with pytest.raises(ManifestError, match=rf"{argument}\.spec.*{problem}"):
        make(task_id="job", **{argument: manifest(arguments=value())})


@pytest.mark.parametrize(
    "argument",
    ["conf", "env_vars", "secret_env", "driver_pod_template", "executor_pod_template", "application_args", "jars"],
)
def test_a_native_argument_is_refused_when_the_task_is_made(bad, argument):
    value, problem = bad

    with pytest.raises(ManifestError, match=f"{argument}.*{problem}"):
        SparkNativeOperator(
            task_id="job",
            **NATIVE,
            **{argument: value() if argument in ("application_args", "jars") else {"a": value()}},
        )


def test_a_manifest_is_refused_when_it_is_set_later(bad):
    value, problem = bad
    task = SparkApplicationOperator(task_id="job")

    with pytest.raises(ManifestError, match=problem):
        task.template_spec = manifest(arguments=value())


def test_a_manifest_that_was_changed_in_place_is_refused_before_it_is_rendered(bad):
    value, problem = bad
    task = SparkApplicationOperator(task_id="job", template_spec=manifest())
    task.template_spec["spec"]["arguments"] = value()

    with pytest.raises(ManifestError, match=problem):
        rendered(task, context_for(task))


def test_what_rendering_gives_is_refused_before_airflow_stores_it(bad):
    value, problem = bad
    task = SparkApplicationOperator(task_id="job", template_spec=lambda **_: manifest(arguments=value()))

    with pytest.raises(ManifestError, match=problem):
        rendered(task, context_for(task))


def test_what_edit_manifest_returns_is_refused(bad):
    value, problem = bad

    class Edits(SparkApplicationOperator):
        def edit_manifest(self, _, context):
            return manifest(arguments=value())

    with pytest.raises(ManifestError, match=problem):
        sent(Edits(task_id="job", template_spec=manifest()))


def doubling(pattern):
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {pattern.format(n)}\n" for n in range(50))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (doubling("[*a{0}, *a{0}]"), "limit of 50,000 values"),
        (doubling("{{<<: [*a{0}, *a{0}]}}"), "limit of 50,000 values"),
        ("spec: &a [*a]", "contains itself"),
        ("[" * 5000 + "]" * 5000, "limit of 64 levels"),
    ],
    ids=["aliases", "merges", "cycle", "deep"],
)
def test_a_native_jobs_pod_template_file_is_refused(tmp_path, text, problem):
    (path := tmp_path / "pod.yaml").write_text(text)
    task = SparkNativeOperator(task_id="job", **NATIVE, conf={"spark.kubernetes.driver.podTemplateFile": str(path)})

    with pytest.raises(ManifestError, match=f"podTemplateFile.*{problem}"):
        task._prepare({})


def test_shared_parts_within_the_limits_are_fine():
    shared = yaml.safe_load("driver: &both {labels: {day: '{{ ds }}'}}\nexecutor: *both")

    spec = sent(SparkApplicationOperator(task_id="job", template_spec=manifest(**shared)), ds="today").spec

    assert spec["driver"]["labels"]["day"] == spec["executor"]["labels"]["day"] == "today"
