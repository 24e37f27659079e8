"""What `rbac` prints."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from airflow_spark_lifecycle.cli import roles
from tests.support.sandbox import create_all
from tests.support.tiers import BACKENDS
from tests.support.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs" / "permissions.md"
AWKWARD = [
    "y",
    "N",
    "1e3",
    "0o17",
    "null",
    "a: b",
    "# c",
    "x, {y}",
    "*z",
    "o'\"k",
    "é@ü.example",
    "arn:aws:iam::1:role/a",
]


@pytest.fixture
def printed(cli):
    def run(*arguments, namespace="jobs"):
        result = cli("rbac", "-n", namespace, *arguments, kubeconfig="/no/such/file")
        assert (result.code, result.err) == (0, "")
        return list(yaml.safe_load_all(result.out))

    return run


def bound(documents):
    bindings = (each for each in documents if "subjects" in each)
    return {b["metadata"]["name"].split("-")[2]: [each["name"] for each in b["subjects"]] for b in bindings}


def test_it_binds_the_accounts_of_the_charts_release(printed):
    documents = printed("--release", "prod", "--airflow-namespace", "data")

    assert bound(documents) == {
        "driver": ["spark"],
        "worker": ["prod-airflow-worker", "prod-airflow-scheduler"],
        "triggerer": ["prod-airflow-triggerer"],
        "sweeper": ["prod-airflow-scheduler", "prod-airflow-triggerer"],
    }
    assert {each["namespace"] for each in documents[-1]["subjects"]} == {"data"}


def test_other_subjects_replace_the_charts_unless_it_is_named_too(printed):
    others = ("--service-account", "data/etl", "--user", "me", "--group", "us")

    assert bound(printed(*others))["sweeper"] == ["etl", "me", "us"]
    assert bound(printed(*others, "--release", "airflow"))["triggerer"] == ["airflow-triggerer", "etl", "me", "us"]


def test_it_can_leave_out_the_cluster_role_and_the_driver(printed):
    documents = printed("--no-cluster-role", "--no-driver")

    assert [each["kind"] for each in documents] == ["Role", "RoleBinding"] * 2
    assert {each["metadata"]["namespace"] for each in documents} == {"jobs"}


def test_a_vendors_group_gets_the_rights_of_its_original(printed):
    rules = [rule for each in printed("--api-group", "vendor.example") for rule in each.get("rules", ())]

    assert ["vendor.example" in r["apiGroups"] for r in rules if "sparkoperator.k8s.io" in r["apiGroups"]] == [True] * 3


def test_no_object_of_one_airflow_or_namespace_replaces_anothers(printed):
    variants = [(), ("--release", "prod"), ("--airflow-namespace", "data"), ("--user", "a"), ("--group", "a")]
    documents = [each for v in variants for n in ("jobs", "lab") for each in printed(*v, "--no-driver", namespace=n)]

    assert len({json.dumps([each["kind"], each["metadata"]]) for each in documents}) == len(documents)
    assert printed("--user", "a", "--user", "b")[-1]["metadata"] == printed("--user=b", "--user=a")[-1]["metadata"]


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("-n", "Jobs"),
        ("-n", "jobs", "--user", ""),
        ("-n", "jobs", "--group", "a\nkind: b"),
        ("-n", "jobs", "--release", "a b"),
        ("-n", "jobs", "--service-account", "self"),
        ("-n", "jobs", "--api-group", "*"),
    ],
)
def test_bad_input_prints_nothing_to_apply(cli, arguments):
    result = cli("rbac", *arguments)

    assert (result.code in (1, 2), result.out, "error" in result.err) == (True, "", True)


@pytest.mark.skipif(shutil.which("kubectl") is None, reason="needs kubectl")
def test_kubectl_reads_every_name_as_text(stand_ins, cli, tmp_path):
    stand_ins.admin.create("/api/v1/namespaces", {"metadata": {"name": "1e3"}})
    text = cli("rbac", "-n", "1e3", *(f"--user={each}" for each in AWKWARD)).out
    command = ["kubectl", f"--kubeconfig={stand_ins.kubeconfig}", f"--cache-dir={tmp_path}", "apply", "-f-", "-ojson"]

    applied = subprocess.run(command, input=text, capture_output=True, text=True)

    assert applied.returncode == 0, applied.stderr
    assert bound(json.loads(applied.stdout)["items"])["sweeper"] == AWKWARD


def test_check_asks_for_nothing_more(site, cli, printed):
    airflow, jobs = site.tier.add_airflow(), f"{site.namespace}-fresh"
    site.sandbox.admin.create("/api/v1/namespaces", {"metadata": {"name": jobs}})
    create_all(site.sandbox, printed("--airflow-namespace", airflow.namespace, namespace=jobs))
    accounts = [f"--{part}={each}" for part, some in roles.chart_accounts(airflow.namespace).items() for each in some]

    result = eventually(
        lambda: cli("check", "-n", jobs, *accounts, "--skip", "operator", kubeconfig=site.sandbox.kubeconfig),
        lambda result: result.out.endswith("Passed.\n"),
    )

    assert result.code == 0


def rows_of_table(number):
    """The first table of verbs is Airflow's, and the second the driver's."""
    table = [each for each in MANUAL.read_text().split("\n\n") if each.startswith("|") and "`pods`" in each][number]
    for line in re.findall(r"^\| `.*", table, re.MULTILINE):
        resources, verbs, _, *marks = (cell.strip() for cell in line.split("|")[1:-1])
        yield {(each, verb) for each in re.findall(r"`(.+?)`", resources) for verb in verbs.split(", ")}, marks


def pairs(permissions):
    return {(each.resource, each.verb) for each in permissions}


def test_the_manual_explains_every_verb_and_no_other():
    columns = (
        *(roles.granted_to(each, BACKENDS) for each in ("worker", "triggerer")),
        roles.across_the_cluster(BACKENDS),
    )

    for index, granted in enumerate(columns):
        assert {p for some, marks in rows_of_table(0) if marks[index] for p in some} == pairs(granted)
    assert {p for some, _ in rows_of_table(1) for p in some} == pairs(roles.granted_to("driver", ()))
