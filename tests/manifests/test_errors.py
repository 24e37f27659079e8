"""Bad input is refused with its cause and place, and without its values."""

import functools
import json

import jinja2
import pytest
import yaml

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.manifests.loader import load_manifest
from airflow_spark_lifecycle.parsing import yaml_text

SECRET = "hunter2"
HEAD = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\n"
GOOD = HEAD + f"spec:\n  proxyUser: {SECRET}\n"
BODY = yaml.safe_load(GOOD)


def refusal(source, **options):
    with pytest.raises(ManifestError) as raised:
        load_manifest(source, **options)
    assert raised.value.__cause__ is raised.value.__context__ is None
    assert SECRET not in str(raised.value)
    return str(raised.value)


def doubling_aliases(entry):
    return GOOD + "x-0: &a0 {k: v}\n" + "".join(f"x-{n + 1}: &a{n + 1} {entry.format(n)}\n" for n in range(60))


def containing_itself():
    spec = {}
    spec["driver"] = [spec]
    return {**BODY, "spec": spec}


def wrapped(wrap, times):
    return {**BODY, "spec": {"a": functools.reduce(lambda inner, _: wrap(inner), range(times), 1)}}


BAD_YAML = {
    "tab": (GOOD + f"\ta: {SECRET}", "line 5, column 1: not valid YAML.*not tabs"),
    "open quote": (GOOD + f'  a: "{SECRET}', "quoted scalar at line 5, column 6"),
    "colon": (GOOD + f"  a: {SECRET}: b", "line 5, column 13: not valid YAML"),
    "reserved character": (GOOD + f"  a: @{SECRET}", "line 5, column 6: not valid YAML[^@]*$"),
    "unknown alias": (GOOD + f"  a: *{SECRET}", "line 5, column 6: this alias has no anchor"),
    "tag": (GOOD + f"  a: !{SECRET}", "line 5, column 6: YAML tags"),
    "tag handle": (GOOD + f"  a: !{SECRET}!b", "line 5, column 6: not valid YAML"),
}
BAD = {
    **BAD_YAML,
    "two documents": (f"{GOOD}---\n{GOOD}", "line 6, column 1: a second YAML document"),
    "duplicate key": (GOOD + "  proxyUser: b", "line 5, column 3: duplicate key 'proxyUser', first seen at line 4"),
    "duplicate in JSON": ('{"spec": {"a.b": null, "a.b": 2}}', r"spec\['a.b'\]: duplicate key"),
    "duplicate in a repr": ("{'spec': {'a': 1, 'a': 2}}", "spec.a: duplicate key"),
    "broken JSON": (f'{{"a": "{SECRET}"\n "b": 1}}', "line 2, column 2: not valid JSON"),
    "control character": (GOOD + "  a: \x00", "line 5, column 6: .*control characters"),
    "no-break space": (GOOD.replace(" ", "\xa0", 1), "line 1 has a no-break space"),
    "fence": (f"```yaml\n{GOOD}```", "line 1 is a Markdown fence"),
    "comment in JSON": ('{\n// note\n"a": 1}', "line 2 has a comment"),
    "bad merge": (GOOD + "  <<: 1", "line 5, column 3: a merge key"),
    "unrendered value": (GOOD + "  a: {{ ds }}", "line 5, column 7: .*not rendered"),
    "unrendered block": (GOOD + "{% if a %}\n", "line 5, column 2: .*not rendered"),
    "unrendered JSON": ('{"a": {{ ds }}}', "line 1, column 8: .*not rendered"),
    "unrendered XCom": ("{{ ti.xcom_pull(task_ids='a') }}", "line 1, column 2: .*not rendered"),
    "object in a repr": ("{'a': datetime.date(2026, 1, 31)}", "line 1, column 7: .*Python object"),
    "empty": ("# nothing\n", "empty"),
    "empty XCom": ("None", "XCom"),
    "no source": (None, "got NoneType"),
    "plain text": (SECRET, "neither a YAML or JSON mapping, nor the path"),
    "array": (json.dumps([BODY]), "is a list"),
    "list of two": ({"kind": "List", "items": [BODY, BODY]}, "items: the list has 2 items"),
    "no kind": ({**BODY, "kind": None}, "kind: must be SparkApplication, but is missing"),
    "scheduled": ({**BODY, "kind": "ScheduledSparkApplication"}, "let Airflow do the scheduling"),
    "cluster": ({**BODY, "kind": "SparkCluster"}, "is SparkCluster; it has no end"),
    "odd kind": ({**BODY, "kind": [SECRET]}, "kind: .*something else"),
    "unknown group": ({**BODY, "apiVersion": "example.com/v1"}, "spark.apache.org/v1, .*but is example.com/v1"),
    "unknown version": ({**BODY, "apiVersion": "sparkoperator.k8s.io/v1beta1"}, "apiVersion: .*k8s.io/v1beta1$"),
    "odd version": ({**BODY, "apiVersion": SECRET}, "apiVersion: .*something else"),
    "no spec": (HEAD, "spec: is missing"),
    "spec is text": (HEAD + f"spec: {SECRET}", "spec: must be a mapping"),
    "labels are a list": (GOOD + "metadata: {labels: [a]}", "metadata.labels: must be a mapping"),
    "empty argument": (GOOD + "  arguments:\n  - a\n  -\n", r"spec.arguments\[1\]: this list item is empty"),
    "bytes": ({**BODY, "spec": {"a": SECRET.encode()}}, "spec.a: .*type bytes"),
    "large text": (GOOD + "#" * 2**20, "limit of 1 MiB"),
    "large dict": ({**BODY, "spec": {"a": "a" * 2**20}}, "spec.a: .*limit of 1 MiB"),
    "large by alias": (GOOD + f"  a: &a {'a' * 2**16}\n  b: [{'*a, ' * 20}]", "limit of 1 MiB"),
    "deep YAML": (GOOD + "  a: " + "[" * 100_000, "line 5, .*limit of 64 levels"),
    "barely too deep": (GOOD + "  a: " + "[" * 63 + "]" * 63, "line 5, column 68: .*limit of 64 levels"),
    "deep JSON": ('{"a":' * 100_000, "limit of 64 levels"),
    "deep repr": ("{'a': " * 100_000, "limit of 64 levels"),
    "deep dict": (wrapped(lambda inner: [inner], 500), "limit of 64 levels"),
    "deep by alias": (
        GOOD + "x-0: &a0 v\n" + "".join(f"x-{n + 1}: &a{n + 1} {'[' * 60}*a{n}{']' * 60}\n" for n in range(30)),
        "limit of 64 levels",
    ),
    "doubling aliases": (doubling_aliases("[*a{0}, *a{0}]"), "line 1., .*limit of 50,000 values"),
    "doubling merges": (doubling_aliases("{{<<: [*a{0}, *a{0}]}}"), "line 1., .*limit of 50,000 values"),
    "doubling dict": (wrapped(lambda inner: [inner, inner], 50), "limit of 50,000 values"),
    "recursive alias": (GOOD + "  a: &a [*a]", "line 5, column 10: .*contains itself"),
    "recursive dict": (containing_itself(), r"spec.driver\[0\]: this value contains itself"),
}


@pytest.mark.parametrize("case", BAD)
def test_refusals(case):
    source, expected = BAD[case]
    with pytest.raises(ManifestError, match=expected):
        load_manifest(source)
    assert len(refusal(source)) < 400


@pytest.mark.parametrize("case", BAD_YAML)
def test_refusals_without_libyaml(case, monkeypatch):
    monkeypatch.setattr(yaml_text, "_LOADER", yaml.SafeLoader)
    message = refusal(BAD_YAML[case][0])
    assert "line 5" in message
    assert "@" not in message


def test_a_missing_file_says_where_it_looked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    message = refusal("jobs/app.yaml", search_path=[tmp_path / "dags"])
    assert message.endswith(f"no such file; looked for {tmp_path}/dags/jobs/app.yaml, {tmp_path}/jobs/app.yaml")


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (b"  proxyUser: b", "line 5, column 3: duplicate key"),
        ("  a: café".encode("cp1252"), "line 5: the file is not valid UTF-8"),
        (b"#" * 2**20, "the manifest is larger than the limit"),
        (f"  a: {{{{ a {SECRET} }}}}".encode(), "line 5: not a valid Jinja template"),
        (b"  a: {{ day }}", "the template can't be rendered: UndefinedError: 'day' is undefined"),
    ],
    ids=["yaml", "encoding", "size", "jinja syntax", "jinja variable"],
)
def test_an_error_in_a_file_names_the_file(ending, expected, tmp_path):
    path = tmp_path / "app.yaml"
    path.write_bytes(GOOD.encode() + ending)
    message = refusal(path, render=lambda text: jinja2.Template(text, undefined=jinja2.StrictUndefined).render())
    assert message.startswith(f"Manifest {path}: {expected}")
