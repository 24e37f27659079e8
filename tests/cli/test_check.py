"""What `check` says of the cluster and of each account."""

import json
from urllib.parse import urlsplit

import pytest
import yaml
from kubernetes.config import incluster_config

from airflow_spark_lifecycle.cli import connection
from airflow_spark_lifecycle.cli.accounts import missing_for
from airflow_spark_lifecycle.cli.roles import Account, permissions_for
from airflow_spark_lifecycle.kube.resources import Ref
from tests.cli.findings import ACCOUNTS, finding, statuses
from tests.support.gateway import without_api
from tests.support.proxy import FaultProxy
from tests.support.tiers import rules_of
from tests.support.waiting import eventually
from tests.sweeper.site import shipped

RBAC = "rbac.authorization.k8s.io/v1"
KUBEFLOW = "sparkoperator.k8s.io"


@pytest.fixture
def check(site, cli):
    def run(*arguments, kubeconfig=site.sandbox.kubeconfig):
        return cli("check", "-n", site.namespace, "--json", *arguments, "--skip", "operator", kubeconfig=kubeconfig)

    return run


def grant(site, name, rules):
    """The kubeconfig of a new account in the job's namespace."""
    kubeconfig = site.tier.add_account(site.namespace, name, rules)
    until_granted(site, name, rules)
    return kubeconfig


def until_granted(site, name, rules):
    wanted = [each for each in permissions_for("driver", ()) if any(map(each.granted_by, rules))]
    eventually(lambda: not site.run(missing_for(site.client, Account(site.namespace, name), site.namespace, wanted)))


def test_an_admins_credentials_are_not_the_workers(check):
    result = check()

    assert statuses(result, "worker") == {"worker": "unchecked"}
    assert statuses(result, "triggerer") == {"triggerer": "unchecked"}
    assert (result.code, result.json["ok"]) == (3, False)


def test_nor_are_they_when_a_connection_leads_to_them(site, check):
    result = check("--conn-id", site.connection("admin", site.sandbox.kubeconfig))

    assert (result.code, statuses(result, "worker")) == (3, {"worker": "unchecked"})


def test_nor_are_a_developers_even_in_a_pod(site, check, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")

    result = check(kubeconfig=grant(site, "developer", rules_of("worker")))

    assert (result.code, statuses(result, "worker")) == (3, {"worker": "unchecked"})


def test_a_connections_own_credentials_are_those_of_every_part(site, check, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SPARK_LIFECYCLE__DEPLOYMENT_ID", "production")

    result = check("--conn-id", site.connection("narrow", grant(site, "narrow", rules_of("triggerer"))))

    assert statuses(result)["deployment_id"] == "ok"
    assert statuses(result, "triggerer") == {"triggerer (these credentials)": "ok"}
    assert (result.code, statuses(result, "worker")) == (1, {"worker (these credentials)": "failed"})
    assert {each.split()[0] for each in finding(result, "worker")["missing"]} == {"create"}


def test_an_account_can_check_itself_and_no_other(site, check):
    worker, own = f"{site.namespace}/worker", site.sandbox.kubeconfig_for(site.namespace, "worker")

    result = check("--worker", "self", "--worker", worker, "--triggerer", f"{site.namespace}/triggerer", kubeconfig=own)

    assert statuses(result, "worker") == {"worker (these credentials)": "ok", f"worker {worker}": "ok"}
    unchecked = {name.split()[0] for name, status in statuses(result).items() if status == "unchecked"}
    assert (result.code, unchecked) == (3, {"triggerer"})


@pytest.mark.parametrize(
    ("component", "parts"),
    [("worker", {"worker"}), ("scheduler", {"worker", "sweeper"}), ("triggerer", {"triggerer", "sweeper"})],
)
def test_each_part_of_airflow_passes_once_the_roles_are_applied(site, check, monkeypatch, component, parts):
    airflow = site.tier.add_airflow()
    own = airflow.kubeconfigs[component]
    assert check(kubeconfig=own).code == 1

    airflow.allow(site.namespace)

    # Without a kubeconfig of its own, a connection falls back on the credentials around it.
    monkeypatch.setattr("kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", str(own))
    monkeypatch.setenv("AIRFLOW_CONN_EMPTY", '{"conn_type": "kubernetes"}')
    for result in (check(kubeconfig=own), check("--conn-id", "empty")):
        assert (result.code, set(statuses(result).values())) == (0, {"ok", "skipped"})
        assert {name.split()[0] for name in statuses(result) if "these credentials" in name} == parts


def test_in_a_pod_an_account_of_any_name_is_airflows(site, cli, monkeypatch, tmp_path):
    config = json.loads(grant(site, "pipelines", rules_of("worker")).read_text())
    cluster, address = config["clusters"][0]["cluster"], urlsplit(config["clusters"][0]["cluster"]["server"])
    (tmp_path / "token").write_text(config["users"][0]["user"]["token"])
    (tmp_path / "namespace").write_text(site.namespace)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", address.hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(address.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", cluster["certificate-authority"])
    monkeypatch.setattr(connection, "_POD_NAMESPACE_FILE", tmp_path / "namespace")

    result = cli("check", "--json", "--skip", "operator")

    assert (result.code, finding(result, "worker")["status"]) == (0, "ok")


def test_a_scheduler_without_the_cluster_role_is_warned_of(site, check):
    airflow = site.tier.add_airflow()
    airflow.allow(site.namespace, cluster_role=False)

    result = check(kubeconfig=airflow.kubeconfigs["scheduler"])

    found = finding(result, "sweeper")
    assert (result.code, found["status"], found["mend"][0]["kind"]) == (0, "warning", "ClusterRole")


@pytest.mark.parametrize(
    ("groups", "verbs", "code"), [([KUBEFLOW], None, 0), ([], None, 0), ([KUBEFLOW], ["get", "list", "create"], 1)]
)
def test_an_account_may_have_no_rights_to_an_operator_but_not_half_of_them(site, check, groups, verbs, code):
    rules = [each for each in rules_of("worker") if each["resources"] not in (["sparkapplications"], ["jobs"])]
    rules += [{"apiGroups": [each], "resources": ["sparkapplications"], "verbs": verbs or ["*"]} for each in groups]

    assert check("--worker", "self", kubeconfig=grant(site, "narrow", rules)).code == code


def test_the_command_lines_of_a_managed_airflow_pass(site, check):
    own = grant(site, "managed", rules_of("worker"))
    from_a_task = ("--worker", "self", "--triggerer", "self", "--skip", "namespace", "driver", "sweeper")

    assert check(*from_a_task, kubeconfig=own).code == 0
    assert check("--deployment-id", "prod", "--skip", "worker", "triggerer").code == 0


@pytest.mark.parametrize("component", ["worker", "triggerer", "driver", "sweeper"])
def test_a_misspelt_account_is_missing(site, check, component):
    result = check(f"--{component}", f"{site.namespace}/wroker")

    found = finding(result, f"{component} {site.namespace}/")
    assert (result.code, found["status"], found["missing"], found["mend"]) == (1, "failed", [], [])
    assert found["detail"] == f"There is no service account wroker in namespace {site.namespace}."


def test_a_binding_is_no_proof_that_its_account_exists(site, check):
    site.apply(shipped("rbac.yaml").values(), site.namespace)
    metadata = {"name": site.name}
    rule = {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}
    subject = {"kind": "ServiceAccount", "name": "default", "namespace": site.namespace}
    binding = {"roleRef": {"kind": "ClusterRole", **metadata}, "subjects": [subject]}
    site.apply(
        {"apiVersion": RBAC, "metadata": metadata, **each}
        for each in ({"kind": "ClusterRole", "rules": [rule]}, {"kind": "ClusterRoleBinding", **binding})
    )
    reviewer = site.sandbox.kubeconfig_for(site.namespace, "default")

    found = eventually(
        lambda: finding(check("--worker", "airflow/airflow-worker", kubeconfig=reviewer), "worker"),
        lambda found: "has the permissions" in found["detail"],
    )

    assert found["status"] == "unchecked"
    assert finding(check("--worker", "airflow/airflow-worker"), "worker")["status"] == "failed"


def test_the_role_that_it_prints_mends_what_is_missing(site, cli):
    named = (f"--{component}={site.namespace}/default" for component in ("worker", "triggerer", "driver", "sweeper"))
    arguments = ("check", "-n", site.namespace, *named, "--skip", "operator")

    result = cli(*arguments, kubeconfig=site.sandbox.kubeconfig)

    assert result.code == 1
    assert "Failed: worker, triggerer, driver, sweeper." in result.out
    site.apply(yaml.safe_load_all(result.out.partition("# This grants what is missing:")[2]))
    eventually(lambda: cli(*arguments).code == 0)


@pytest.mark.parametrize(("verb", "status"), [("watch", "failed"), ("deletecollection", "warning")])
def test_a_driver_fails_only_for_what_spark_cannot_do_without(site, check, verb, status):
    rules = rules_of("driver")
    rules = [{**rule, "verbs": verbs} for rule in rules if (verbs := [each for each in rule["verbs"] if each != verb])]
    grant(site, "narrow", rules)

    found = finding(check("--driver", "narrow"), "driver")

    assert (found["status"], {each.split()[0] for each in found["missing"]}) == (status, {verb})


def test_a_namespace_with_no_account_for_drivers_is_no_pass(site, check):
    site.run(site.client.delete(Ref.to(ACCOUNTS, site.run(site.client.get(ACCOUNTS, site.namespace, "spark")))))

    assert statuses(check(), "driver") == {"driver": "unchecked"}
    assert finding(check("--driver", "default/spark"), "driver")["status"] == "failed"


def test_it_names_a_missing_namespace_and_missing_crds(site, cli):
    with FaultProxy(site.sandbox.kubeconfig) as proxy:
        without_api(proxy, "spark")
        result = cli("check", "-n", "no-such-namespace", "--json", kubeconfig=proxy.kubeconfig)

    assert (result.code, statuses(result)["namespace"], statuses(result)["CRDs"]) == (1, "failed", "warning")


def test_it_works_where_kubernetes_does_not_say_who_it_is(site, check):
    with FaultProxy(site.sandbox.kubeconfig) as proxy:
        without_api(proxy, "authentication.k8s.io")
        result = check(kubeconfig=proxy.kubeconfig)

    assert ", as " not in finding(result, "connection")["detail"]
    assert statuses(result, "worker") == {"worker": "unchecked"}
