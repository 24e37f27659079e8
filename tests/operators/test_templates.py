"""Manifests in real DAG objects: Jinja is rendered exactly once, whatever the form."""

import copy
import json
from typing import ClassVar

import pytest
import yaml
from airflow import DAG
from airflow.serialization import serialized_objects
from kubernetes.client import V1EnvVar

from airflow_spark_lifecycle import ManifestError, SparkApplicationOperator, SparkApplicationSensor
from airflow_spark_lifecycle.compat import AIRFLOW_V_3_0_PLUS
from airflow_spark_lifecycle.operators import manifest_source
from tests.support.airflow_names import redact
from tests.support.offline import context_for, manifest, rendered, sent

if AIRFLOW_V_3_0_PLUS:
    from airflow.sdk import literal
else:
    from airflow.utils.template import literal

# A second pass would turn the first two into something else.
ARGUMENTS = ["{{ note }}", "{% raw %}{{APP_ID}}{% endraw %}", "{{ shout(ds) }}", "conf/job.yaml"]
EXPECTED = ["{{ 6 * 7 }}", "{{APP_ID}}", "day-1!", "conf/job.yaml"]
VARIABLES = {"note": "{{ 6 * 7 }}", "ds": "day-1"}
TEMPLATE = manifest(arguments=ARGUMENTS)
TEXT = json.dumps(TEMPLATE)


class WithExtensions(SparkApplicationOperator):
    template_fields = SparkApplicationOperator.template_fields + ["query"]  # noqa: RUF005
    template_ext = (".yaml", ".json", ".j2", ".sql")

    def __init__(self, *, query=None, **kwargs):
        super().__init__(**kwargs)
        self.query = query


@pytest.fixture
def dag(tmp_path):
    for name in ("job.yaml", "job.yaml.j2", "job.json"):
        (tmp_path / name).write_text(TEXT)
    macros = {"shout": lambda text: f"{text}!"}
    with DAG("templates", template_searchpath=str(tmp_path), user_defined_macros=macros) as dag:
        yield dag


@pytest.mark.parametrize("operator_class", [SparkApplicationOperator, WithExtensions])
@pytest.mark.parametrize(
    "source",
    [
        {"template_spec": TEMPLATE},
        {"template_spec": {"spark": TEMPLATE}},
        {"template_spec": "job.yaml"},
        {"application_file": TEMPLATE},
        {"application_file": TEXT},
        {"application_file": "job.yaml"},
        {"application_file": "job.yaml.j2"},
        {"application_file": "job.json"},
        {"application_file": "{{ 'job' }}.yaml"},
    ],
    ids=lambda source: str(source)[:40],
)
def test_rendered_once(dag, operator_class, source):
    task = operator_class(task_id="job", **source)
    dag.resolve_template_files()

    assert sent(task, **VARIABLES).spec["arguments"] == EXPECTED


def test_an_absolute_path_with_an_include(dag, tmp_path):
    (path := tmp_path / "outer.yaml").write_text("{% include 'job.yaml' %}")

    assert (
        sent(SparkApplicationOperator(task_id="job", application_file=path), **VARIABLES).spec["arguments"] == EXPECTED
    )


def test_a_dag_that_renders_native_objects_keeps_a_files_spelling(dag, tmp_path):
    dag.render_template_as_native_obj = True
    (tmp_path / "job.json").write_text(json.dumps(manifest(sparkVersion="?")).replace('"?"', "3.10"))

    assert sent(SparkApplicationOperator(task_id="job", application_file="job.json")).spec["sparkVersion"] == "3.10"


@pytest.mark.parametrize(
    "body", [{"template_fields": ()}, {"template_fields": ("namespace",)}, {"template_ext": ()}], ids=str
)
@pytest.mark.parametrize("argument", ["application_file", "template_spec"])
def test_a_subclass_can_turn_off_the_rendering_of_its_file(dag, body, argument):
    subclass = type(SparkApplicationOperator)("AsWritten", (SparkApplicationOperator,), dict(body))

    assert sent(subclass(task_id="job", **{argument: "job.yaml"})).spec["arguments"] == ARGUMENTS


def test_a_literal_path_is_submitted_as_written(dag):
    task = SparkApplicationOperator(task_id="job", application_file=literal("job.yaml"))

    assert sent(task).spec["arguments"] == ARGUMENTS


def test_a_file_that_template_ext_leaves_out_is_rendered_with_a_warning(dag):
    class Sql(SparkApplicationOperator):
        template_ext = (".sql",)

    result = sent(Sql(task_id="job", application_file="job.yaml"), **VARIABLES)

    assert result.spec["arguments"] == EXPECTED
    assert "although template_ext" in result.log
    assert not sent(WithExtensions(task_id="listed", application_file="job.yaml"), **VARIABLES).own_lines


def test_a_subclasss_own_files_still_work(dag, tmp_path):
    (tmp_path / "query.sql").write_text("select '{{ ds }}'")
    task = WithExtensions(task_id="job", application_file="job.yaml", query="query.sql", config_file="cluster.yaml")
    dag.resolve_template_files()

    task = rendered(task, context_for(task, **VARIABLES))

    assert (task.query, task.config_file) == ("select 'day-1'", "cluster.yaml")


@pytest.mark.parametrize("form", ["dict", "text", "path"])
@pytest.mark.parametrize("route", ["jinja", "output"])
def test_through_xcom(dag, form, route):
    """What a task made is data. Only a file that it names is a template."""
    made = manifest(arguments=EXPECTED)
    value = {"dict": made, "text": yaml.safe_dump(made), "path": "job.yaml"}[form]
    output = SparkApplicationSensor(task_id="make", application_name="any").output
    task = SparkApplicationOperator(task_id="job", application_file=output if route == "output" else str(output))
    ti = context_for(task)["ti"]
    ti.xcom_pull = lambda *args, **kwargs: value
    ti.get_relevant_upstream_map_indexes = lambda *args, **kwargs: None
    ti.task = task

    assert sent(task, ti=ti, task_instance=ti, expanded_ti_count=None, **VARIABLES).spec["arguments"] == EXPECTED


def test_client_models_are_rendered_and_left_unchanged(dag):
    variable = V1EnvVar(name="DAY", value="{{ ds }}")
    source = {"spark": manifest(), "kubernetes": {"env_vars": [variable]}}

    spec = sent(SparkApplicationOperator(task_id="job", template_spec=source), **VARIABLES).spec

    assert {"name": "DAY", "value": "day-1"} in spec["driver"]["env"]
    assert variable.value == "{{ ds }}"


def test_a_bad_file_fails_the_submission_and_not_a_task_that_resumes(dag, tmp_path):
    (tmp_path / "twice.yaml").write_text("kind: a\nkind: b\n")
    for name, problem in (("gone.yaml", "no such file"), ("twice.yaml", r"twice\.yaml: line 2.*duplicate key")):
        task = SparkApplicationOperator(task_id=name, application_file=name)
        rendered(task, context_for(task))
        with pytest.raises(ManifestError, match=problem):
            sent(task)


def test_a_files_secrets_are_masked_before_airflow_stores_the_rendered_fields(dag, tmp_path, monkeypatch):
    monkeypatch.setattr(manifest_source, "mask_secret", (masked := []).append)
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(manifest(sparkConf={"spark.db.password": "hunter2hunter2"})))
    task = SparkApplicationOperator(task_id="job", application_file="job.yaml")

    assert "hunter2hunter2" in rendered(task, context_for(task)).application_file
    assert masked == ["hunter2hunter2"]


@pytest.mark.parametrize("argument", ["application_file", "template_spec"])
@pytest.mark.parametrize("form", [dict, yaml.safe_dump])
def test_an_inline_manifests_secrets_and_no_other_values_are_masked_once_rendered(dag, argument, form):
    word = f"{argument}-{form.__name__}"
    conf = {"spark.sql.catalog.ice.credential": "{{ word }}-hidden"}
    source = form(manifest(sparkConf=conf, arguments=["--primary-key={{ word }}-shown"]))
    task = SparkApplicationOperator(task_id="job", **{argument: source})

    rendered(task, context_for(task, word=word))

    assert redact(f"{word}-hidden {word}-shown") == f"*** {word}-shown"


def test_a_redaction_regex_that_cannot_be_used_is_warned_of(dag):
    task = SparkApplicationOperator(task_id="job", template_spec=manifest(sparkConf={"spark.redaction.regex": "("}))

    assert "spark.redaction.regex" in sent(task).log


class EditsTheText(SparkApplicationOperator):
    def execute(self, context):
        body = yaml.safe_load(self.application_file)
        body["spec"]["image"] = self.labels["image"]
        self.application_file, self.name = yaml.safe_dump(body), "renamed"
        return super().execute(context)


class PicksTheFile(SparkApplicationOperator):
    def execute(self, context):
        self.application_file, self.name, self.image = "job.yaml", "renamed", "edited:1"
        return super().execute(context)


class RendersAgain(SparkApplicationOperator):
    def execute(self, context):
        self.name, self.image = "{{ 'renamed' }}", "edited:1"
        self.render_template_fields(context)
        return super().execute(context)


class EditsTheManifest(SparkApplicationOperator):
    def edit_manifest(self, manifest, context):
        manifest["metadata"]["name"], manifest["spec"]["image"] = "renamed", "edited:1"
        return manifest


@pytest.mark.filterwarnings("ignore:Task job. labels has no effect")
@pytest.mark.parametrize("subclass", [EditsTheText, PicksTheFile, RendersAgain, EditsTheManifest])
def test_subclasses(dag, subclass):
    result = sent(subclass(task_id="job", application_file="job.yaml", labels={"image": "edited:1"}), **VARIABLES)

    assert (result.job.name, result.spec["image"], result.spec["arguments"]) == ("renamed", "edited:1", EXPECTED)


def test_a_subclass_is_told_of_an_override_that_would_be_lost():
    class Old(SparkApplicationOperator):
        template_body: ClassVar = {}

    with pytest.raises(TypeError, match=r"Old\.template_body.*edit_manifest"):
        Old(task_id="job")


@pytest.mark.filterwarnings("ignore:Task mapped. env_vars has no effect")
def test_a_dag_can_be_copied_and_serialized():
    with DAG("stored", schedule=None) as dag:
        submit = SparkApplicationOperator(task_id="job", application_file="job.yaml", do_xcom_push=True)
        submit >> SparkApplicationSensor(task_id="sensor", application_name="{{ 'job' }}", mode="reschedule")
        SparkApplicationOperator.partial(task_id="mapped", env_vars={"A": "b"}).expand(template_spec=[TEMPLATE])
    serializer = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG

    stored = serializer.from_dict(json.loads(json.dumps(serializer.to_dict(copy.deepcopy(dag)))))

    assert stored.get_task("job").application_file == "job.yaml"
    assert [task.extra_links for task in stored.tasks] == [["Spark UI", "Spark history"]] * 3
