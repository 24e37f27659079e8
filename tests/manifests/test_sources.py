"""The same application, however it was written, saved or handed over."""

import codecs
import copy
import datetime
import json
import types
from pathlib import Path

import jinja2
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.client import V1EnvVar, V1EnvVarSource, V1ObjectFieldSelector

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.manifests.loader import load_manifest
from airflow_spark_lifecycle.parsing.files import looks_like_path

SHARED_MANIFESTS = Path(__file__).parents[3] / "shared" / "manifests"

TEXT = """\
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: report
spec:
  arguments: [café, settings.yaml]
  driver:
    cores: 1
    memory: 512m
  executor:
    cores: 2
    memory: 512m
"""
BODY = yaml.safe_load(TEXT)
HEAD = TEXT.partition("  driver:")[0]

TEXTS = {
    "clean": TEXT,
    "bom": "\ufeff" + TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "comments": "# Nightly\n" + TEXT.replace("\n", "  # note\n"),
    "document markers": f"---\n# nothing\n---\n{TEXT}---\n",
    "indented in a DAG": "\n" + "".join(f"    {line}\n" for line in TEXT.splitlines()) + "    ",
    "merge key": HEAD + "  driver: &pod {cores: 1, memory: 512m}\n  executor: {cores: 2, <<: *pod}\n",
    "anchor holders": "x-small: &small {cores: 1}\nx-big: &big {cores: 2, memory: 512m}\n"
    + HEAD
    + "  driver: {<<: [*small, *big]}\n  executor: *big\n",
    "two merge keys": HEAD + "  driver: &pod {cores: 1, memory: 512m}\n  executor: {<<: *pod, <<: {cores: 2}}\n",
    "anchor used again": HEAD + "  driver: {cores: &a 1, memory: &a 512m}\n  executor: {cores: 2, memory: *a}\n",
    "null fields": TEXT + "  volumes:\n  sparkConf: ~\n",
    "flow style": yaml.safe_dump(BODY, default_flow_style=True),
    "flow style, quoted": yaml.safe_dump(BODY, default_flow_style=True, default_style="'"),
    "json": json.dumps(BODY),
    "json with tabs": "\t" + json.dumps(BODY, indent="\t"),
    "json with a trailing comma": json.dumps(BODY)[:-1] + ",}",
    "python repr": repr({**BODY, "status": None}),
    "wrapped": yaml.safe_dump({"spark": BODY}),
    "list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [BODY]}),
}


def with_spec(**fields):
    return {**BODY, "spec": {**BODY["spec"], **fields}}


@pytest.mark.parametrize("form", TEXTS)
def test_text_gives_the_clean_result_inline_and_from_a_file(form, tmp_path):
    path = tmp_path / "app.yaml"
    path.write_bytes(TEXTS[form].encode())
    for source in (TEXTS[form], path, str(path)):
        loaded = load_manifest(source)
        assert (loaded.body, loaded.connection, loaded.warnings) == (BODY, {}, ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("form", ["crlf", "json with tabs"])
def test_byte_order_marks(encoding, form, tmp_path):
    path = tmp_path / "app.yaml"
    path.write_bytes(codecs.encode("\ufeff" + TEXTS[form], encoding))
    assert load_manifest(path).body == BODY


def test_a_dict_is_neither_changed_nor_shared():
    pod = {"labels": {"version": 3}}
    source = {**with_spec(driver=pod, executor=pod), "status": {}}
    before = copy.deepcopy(source)
    body = load_manifest(source).body
    body["spec"]["driver"]["labels"]["new"] = "label"
    assert source == before
    assert body["spec"]["executor"] == {"labels": {"version": "3"}}


def test_python_values_become_plain_json():
    env = V1EnvVar(name="IP", value_from=V1EnvVarSource(field_ref=V1ObjectFieldSelector(field_path="status.podIP")))
    source = with_spec(
        arguments=(True, 7, 0.5, datetime.date(2026, 1, 31), Path("/data")),
        driver=types.MappingProxyType({"env": [env], "labels": {1: False}, "hostNetwork": True}),
    )
    spec = load_manifest(source).body["spec"]
    assert spec["arguments"] == ["true", "7", "0.5", "2026-01-31", "/data"]
    assert spec["driver"] == {
        "env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "labels": {"1": "false"},
        "hostNetwork": True,
    }


def test_search_path_comes_before_the_working_directory(tmp_path, monkeypatch):
    for folder in ("first", "second", "cwd"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "app.yml").write_text(TEXT.replace("report", folder))
    monkeypatch.chdir(tmp_path / "cwd")

    def name_found(*folders):
        return load_manifest("app.yml\n", search_path=[tmp_path / f for f in folders]).body["metadata"]["name"]

    assert name_found("absent", "first", "second") == "first"
    assert name_found("absent") == "cwd"


def test_a_file_needs_no_extension(tmp_path):
    (tmp_path / "app").write_text(TEXT)
    assert load_manifest("app", search_path=[tmp_path]).body == BODY


def test_only_a_file_is_rendered_and_only_once(tmp_path):
    def render(text):
        return jinja2.Template(text).render(day="{{ 1 + 1 }}")

    template = TEXT.replace("café", '"{{ day }}"')
    (tmp_path / "app.yaml.j2").write_text(template)
    (tmp_path / "settings.yaml").write_text("not: read")

    def arguments(source):
        return load_manifest(source, search_path=[tmp_path], render=render).body["spec"]["arguments"]

    assert arguments("app.yaml.j2") == ["{{ 1 + 1 }}", "settings.yaml"]
    assert arguments(template) == arguments(yaml.safe_load(template)) == ["{{ day }}", "settings.yaml"]


@pytest.mark.parametrize(
    "text", ["a.yaml", "/x/my job.YML", "a.json\n", "a.yaml.j2", "a.yml.tmpl", "a.jinja", "{{ {'a': 1}.a }}/b.yaml"]
)
def test_paths(text):
    assert looks_like_path(text)


@pytest.mark.parametrize("text", ["", "None", "file: a.yaml", "a:\n- b.yaml", '{"a": "b.json"}', "{{ path }}"])
def test_not_paths(text):
    assert not looks_like_path(text)


def test_repr_keeps_secrets_out():
    assert "café" not in repr(load_manifest(TEXT))


seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)
awkward_text = st.text() | st.sampled_from(["no", "3.10", "010", "~", "<<", "None", "it's", "a\\n", "{{ x }}", "# x"])


@seeded
@given(arguments=st.lists(awkward_text, max_size=4), conf=st.dictionaries(awkward_text, awkward_text, max_size=4))
def test_any_text_survives_every_format(arguments, conf):
    body = with_spec(arguments=arguments, sparkConf=conf)
    for write in (dict, repr, json.dumps, yaml.safe_dump):
        assert load_manifest(write(body)).body == body


@settings(seeded, max_examples=200)
@given(
    text=st.sampled_from(list(TEXTS.values())),
    start=st.integers(0, 300),
    length=st.integers(0, 20),
    damage=st.text("{}[]:,-&*!|>'\"#%<?\\\t\n 0a", max_size=4),
)
def test_damaged_text_is_refused_or_loads_as_stable_json(text, start, length, damage):
    try:
        body = load_manifest(text[:start] + damage + text[start + length :]).body
    except ManifestError:
        return
    assert load_manifest(json.dumps(body, allow_nan=False)).body == body


def assert_intact(loaded, written):
    if isinstance(written, dict):
        assert loaded.keys() == {key for key, value in written.items() if value is not None}
        for key in loaded:
            assert_intact(loaded[key], written[key])
    elif isinstance(written, list):
        for pair in zip(loaded, written, strict=True):
            assert_intact(*pair)
    else:
        assert loaded == written or (not isinstance(written, str) and yaml.safe_load(loaded) == written)


@pytest.mark.skipif(not SHARED_MANIFESTS.is_dir(), reason="the operators' own examples are not in ../shared/manifests")
def test_the_operators_own_examples_load_intact():
    checked = 0
    for path in SHARED_MANIFESTS.rglob("*.y*ml"):
        texts = [text for text in path.read_text().split("\n---\n") if "\nkind: SparkApplication\n" in f"\n{text}"]
        for text in texts:
            written = yaml.safe_load(text)
            alone = len([document for document in yaml.safe_load_all(path.read_text()) if document]) == 1
            assert_intact(load_manifest(path if alone else text).body, written)
            checked += 1
    assert checked
