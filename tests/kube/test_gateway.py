"""Only the API server's own answer about the object that we asked for means absence or refusal."""

import asyncio
import json

import pytest

from airflow_spark_lifecycle.kube.api_errors import Forbidden, Invalid, NoSuchResource, NotFound, Unavailable
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.logs import LogReader
from airflow_spark_lifecycle.kube.permissions import Permission, Permissions
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, NETWORK_POLICIES, PODS, Ref, Resource, Selector
from airflow_spark_lifecycle.kube.watch import Scope, list_and_watch
from airflow_spark_lifecycle.sandbox.merge import merge
from airflow_spark_lifecycle.sandbox.stand_in import Mirror, client_for
from tests.support.gateway import ANSWERS, shorten_pauses, without_api
from tests.support.log_files import Kubelet, output_at_the_end
from tests.support.proxy import FaultProxy, answer, close, from_gateway
from tests.support.stage import APPLICATIONS
from tests.support.waiting import until

# More than a refusal is tried.
TIMES = 5


@pytest.fixture(autouse=True)
def no_long_pauses(monkeypatch):
    shorten_pauses(monkeypatch)


async def test_no_answer_of_a_gateway_decides_any_request(stand_ins, stage):
    application = (await stage.start("job")).application
    wanted = Permission.on(PODS, "get")

    async def meet(name, fault):
        with FaultProxy(stand_ins.kubeconfig) as own:
            asking, verbs = client_for(str(own.kubeconfig)), ("create", "patch", "get", "list", "delete")
            resources = ("configmaps", "sparkapplications", "selfsubjectrulesreviews")
            rules = [own.rule(fault, verb=verb, resource=each, times=TIMES) for verb in verbs for each in resources]
            # A create that is cut has happened, so its repeats would conflict.
            if name == "cut":
                rules.pop(0).lift()

            ref = Ref.to(CONFIG_MAPS, await asking.create(CONFIG_MAPS, stage.namespace, {"metadata": {"name": name}}))
            assert (await merge(asking, ref, {"data": {"key": "new"}}))["data"] == {"key": "new"}
            assert (await asking.reread(ref))["data"] == {"key": "new"}
            assert len(await asking.list(CONFIG_MAPS, stage.namespace, Selector.named(name))) == 1
            assert (await asking.reread(application))["kind"] == "SparkApplication"
            assert await Permissions(asking).missing(stage.namespace, wanted) == []
            await asking.delete(ref)
            await asking.close()
        assert await stage.client.reread(ref) is None
        return sum(rule.hits for rule in rules)

    results = await asyncio.gather(*(meet(*each) for each in ANSWERS.items()), return_exceptions=True)
    assert dict(zip(ANSWERS, results, strict=True)) == {name: TIMES * (6 if name == "cut" else 7) for name in ANSWERS}


async def test_a_watch_and_a_log_go_on_after_every_answer_of_a_gateway(stage, job, proxy, triggerer):
    faults = [fault for fault in ANSWERS.values() for _ in range(2)]
    rules = [proxy.rule(fault, resource="pods/log") for fault in faults]
    rules += [proxy.rule(fault, verb="watch", resource="pods") for fault in faults]
    kubelet = Kubelet(proxy)
    kubelet.write(1, "hello")

    waiter = await triggerer.waiting(job, get_logs=True)
    await until(lambda: waiter.task.done() or "Could not" in str(waiter.log) or all(rule.hits for rule in rules))

    assert await output_at_the_end(stage, job, waiter, kubelet) == ["hello"]
    assert sum("Still waiting through an outage" in line for line in waiter.log) == 3


@pytest.mark.parametrize("name", ["404-status", "200-page", "200-json"])
async def test_a_gateways_answer_is_not_taken_for_the_end_of_a_log(stage, job, proxy, triggerer, name):
    proxy.rule(ANSWERS[name], resource="pods/log", times=TIMES)
    kubelet = Kubelet(proxy)
    kubelet.write(1, "hello")
    waiter = await triggerer.waiting(job, get_logs=True, log_tail_lines=1)
    assert await output_at_the_end(stage, job, waiter, kubelet) == ["hello"]


@pytest.mark.parametrize("through", ["directly", "without headers"])
async def test_the_api_servers_own_refusals_are_final(stage, client, through):
    client = Client((stage.client if through == "directly" else client).transport, timeout_seconds=0)
    namespace, body = stage.namespace, {"metadata": {"name": "one"}}

    assert await client.get(PODS, namespace, "absent") is None
    assert await client.get(APPLICATIONS, namespace, "absent") is None
    with pytest.raises(NotFound):
        await LogReader(client, namespace, "absent", "any", on_line=print).read(follow=False)
    with pytest.raises(NotFound, match='namespaces "absent" not found'):
        await client.create(CONFIG_MAPS, "absent", body)
    with pytest.raises(Invalid, match=r"spec\.containers: Required"):
        await client.create(PODS, namespace, body)
    with pytest.raises(Invalid, match=r"spec\.policyTypes"):
        await client.create(NETWORK_POLICIES, namespace, {**body, "spec": {"policyTypes": ["Sideways"]}})
    with pytest.raises(Invalid, match='unknown field "date"'):
        await client.create(CONFIG_MAPS, namespace, {**body, "date": {}}, {"fieldValidation": "Strict"})
    with pytest.raises(Invalid, match="too large"):
        await client.create(CONFIG_MAPS, namespace, {**body, "data": {"key": "x" * 3_200_000}})
    group = APPLICATIONS.group
    for api_version, plural in (("example.com/v1", "widgets"), (f"{group}/v9", "all"), (f"{group}/v1beta2", "widgets")):
        with pytest.raises(NoSuchResource, match=f"{plural} in {api_version}"):
            await client.get(Resource(api_version, plural, "Widget"), namespace, "any")


async def test_a_refusal_that_names_no_object_is_known_by_its_header(stage):
    with pytest.raises(Invalid, match="unable to parse requirement"):
        await Client(stage.client.transport, 0).list(PODS, stage.namespace, Selector({"a/b/c": "d"}))


async def test_a_lack_of_permission_is_final_through_a_gateway(stand_ins, stage):
    with FaultProxy(stand_ins.kubeconfig_for(stage.namespace, "default")) as proxy:
        client = client_for(str(proxy.kubeconfig))
        with pytest.raises(Forbidden, match='cannot get resource "pods/log"'):
            await LogReader(client, stage.namespace, "any", "any", on_line=print).read(follow=False)
        await client.close()


async def test_a_crd_that_goes_during_a_watch_ends_it(stage, proxy, client):
    watching = asyncio.create_task(list_and_watch(client, Scope(APPLICATIONS, stage.namespace), Mirror(print)))
    await until(lambda: proxy.seen(verb="watch", status=200))
    without_api(proxy, APPLICATIONS.group)
    proxy.interrupt(close, verb="watch")
    with pytest.raises(NoSuchResource):
        await watching


async def test_a_review_that_the_authorizer_could_not_answer_is_no_denial(stage, proxy, client):
    """The answers are those of an API server whose webhook authorizer is down. No such authorizer runs here."""
    rules = {"kind": "SelfSubjectRulesReview", "status": {"incomplete": True}}
    review = {"kind": "SelfSubjectAccessReview", "status": {"allowed": False, "evaluationError": "webhook timed out"}}
    proxy.rule(answer(201, text=json.dumps(rules)), resource="selfsubjectrulesreviews")
    proxy.rule(answer(201, text=json.dumps(review)), resource="selfsubjectaccessreviews")
    assert await Permissions(client).missing(stage.namespace, Permission.on(PODS, "get")) == []


async def test_a_gateway_that_echoes_the_token_is_quoted_without_it(stage, proxy, client):
    proxy.rule(from_gateway(403, f"Bearer {proxy.token} is unknown"))
    with pytest.raises(Unavailable, match=r"in front of the API server answered: Bearer \*\*\* is unknown \(HTTP 403"):
        await Client(client.transport, timeout_seconds=0).list(PODS, stage.namespace)
