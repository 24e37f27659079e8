"""How `check` learns whether a Spark operator answers, and that it leaves nothing behind."""

import pytest

from airflow_spark_lifecycle.backends.registry import OPERATORS
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, JOBS, PODS, SERVICES
from tests.cli.findings import ACCOUNTS, finding, statuses
from tests.support.proxy import FaultProxy, answer, drop_reply
from tests.support.waiting import PATIENCE_SECONDS, eventually
from tests.sweeper.conftest import later

__all__ = ["later"]

KUBEFLOW, *OTHERS = (operator.resource for operator in OPERATORS)
ONLY_OPERATORS = ("--skip", "worker", "triggerer", "driver", "sweeper")
ONLY_KUBEFLOW = (*ONLY_OPERATORS, *(resource.group for resource in OTHERS))
PATIENTLY = ("--timeout", f"{PATIENCE_SECONDS}s")


def contents(site):
    kinds = (KUBEFLOW, *OTHERS, PODS, JOBS, SERVICES, CONFIG_MAPS, ACCOUNTS)
    names = (each["metadata"]["name"] for kind in kinds for each in site.run(site.client.list(kind, site.namespace)))
    return [name for name in names if name.startswith("spark-lifecycle-check")]


@pytest.fixture
def check(site, cli):
    return lambda kubeconfig, *arguments: cli(
        "check", "-n", site.namespace, "--json", *arguments, kubeconfig=kubeconfig
    )


@pytest.fixture
def proxy(site):
    with FaultProxy(site.sandbox.kubeconfig) as proxy:
        yield proxy


def test_each_operator_answers_the_worker_and_no_pod_is_scheduled(site, check):
    result = check(site.sandbox.kubeconfig_for(site.namespace, "worker"), *PATIENTLY, *ONLY_OPERATORS)

    assert statuses(result, "operator") == {f"operator {each.group}": "ok" for each in (KUBEFLOW, *OTHERS)}
    eventually(lambda: contents(site), lambda left: not left)
    assert (
        site.sandbox.admin.get(f"/api/v1/namespaces/{site.namespace}/events?fieldSelector=reason=Started")["items"]
        == []
    )


def test_credentials_that_may_not_create_an_application_cannot_tell(site, check):
    result = check(site.sandbox.kubeconfig_for(site.namespace, "triggerer"), *ONLY_OPERATORS)

    assert (result.code, set(statuses(result, "operator").values())) == (0, {"skipped"})


@pytest.mark.parametrize(
    ("code", "is_in_use", "status"), [(400, True, "unchecked"), (500, True, "failed"), (500, False, "warning")]
)
def test_a_policys_refusal_tells_nothing_but_a_dead_webhook_fails_an_operator_in_use(
    site, proxy, check, code, is_in_use, status
):
    if is_in_use:
        site.submit()
    proxy.rule(answer(code, "the webhook's words"), verb="create", resource="sparkapplications", times=None)

    found = finding(check(proxy.kubeconfig, *ONLY_KUBEFLOW), f"operator {KUBEFLOW.group}")

    assert (found["status"], "the webhook's words" in found["detail"]) == (status, True)


def test_a_crd_that_cannot_be_listed_is_no_failure(proxy, check):
    proxy.rule(answer(500, "conversion webhook failed"), resource="sparkapplications", times=None)

    result = check(proxy.kubeconfig, *ONLY_KUBEFLOW)

    assert (result.code, finding(result, f"operator {KUBEFLOW.group}")["status"]) == (0, "warning")


def test_a_lost_response_leaves_nothing(site, proxy, check):
    proxy.rule(drop_reply, verb="create", resource="sparkapplications")

    assert check(proxy.kubeconfig, *PATIENTLY, *ONLY_KUBEFLOW).code == 0
    assert contents(site) == []


def test_what_a_killed_check_left_is_deleted_once_it_is_old(site, proxy, check, later):
    proxy.rule(answer(400), verb="delete")
    assert check(proxy.kubeconfig, *PATIENTLY, *ONLY_KUBEFLOW).error_line
    [left] = contents(site)

    check(site.sandbox.kubeconfig, *PATIENTLY, *ONLY_KUBEFLOW)
    assert contents(site) == [left]

    later(2 * 3600)
    check(site.sandbox.kubeconfig, *PATIENTLY, *ONLY_KUBEFLOW)
    assert contents(site) == []
