"""The gated submission, a function's result, and drivers that plain spark-submit started."""

import datetime
from decimal import Decimal

import pytest

from airflow_spark_lifecycle import (
    SparkApplicationSensor,
    SparkInfrastructureError,
    SparkJobError,
    SparkResultError,
)
from airflow_spark_lifecycle.backends.native.job import SparkJob
from airflow_spark_lifecycle.decorators.runner import termination_message
from airflow_spark_lifecycle.decorators.spark import spark_on_kubernetes_task
from airflow_spark_lifecycle.hooks.blocking import Interrupted
from airflow_spark_lifecycle.kube.api_errors import Forbidden, KubeError
from airflow_spark_lifecycle.kube.resources import (
    EVENTS,
    NETWORK_POLICIES,
    PODS,
    SECRETS,
    SERVICES,
    Ref,
    Request,
    Resource,
    dig,
    is_deleting,
)
from airflow_spark_lifecycle.model import metadata_keys
from airflow_spark_lifecycle.sandbox.node import machine
from airflow_spark_lifecycle.sandbox.stand_in import client_for
from tests.backends.native.spark_submit import QUICK_START, spark_submit
from tests.scenarios.jobs import AT_ONCE, Job, native
from tests.support.proxy import after, drop_reply
from tests.support.scenes import end_the_worker_at, refuse
from tests.support.tasks import Task, left_to_a_retry
from tests.support.waiting import eventually
from tests.support.webhook import mutating_new_pods

pytestmark = pytest.mark.backends("native")
blocking = pytest.mark.modes("blocking")

DEPENDENTS = (SECRETS, SERVICES)
CREATES = ["pods", *(each.plural for each in DEPENDENTS)]


def gates(pod):
    return [gate["name"] for gate in dig(pod, "spec", "schedulingGates") or ()]


def dependents(world):
    found = [(each, obj) for each in DEPENDENTS for obj in world.run(world.client.list(each, world.namespace))]
    return [(each, obj) for each, obj in found if obj["metadata"]["name"].startswith("spark-")]


def assert_no_mount_failed(world):
    reasons = {event["reason"] for event in world.run(world.client.list(EVENTS, world.namespace))}
    assert "FailedMount" not in reasons


def kill_once_created(proxy, resource, job, state):
    """The create has landed, and the worker hasn't heard of it yet."""

    def kill(seen):
        job.state = state
        job.tries[-1].operator.on_kill()

    return proxy.rule(after(kill), verb="create", resource=resource)


@blocking
def test_everything_is_owned_from_birth_and_there_before_the_pod_starts(world, proxy, task):
    assert task(Job(AT_ONCE)).start().result()["state"] == "succeeded"

    writes = proxy.seen(when=lambda seen: seen.is_write)
    assert [(each.verb, each.resource) for each in writes[:4]] == [*(("create", x) for x in CREATES), ("patch", "pods")]
    assert gates(writes[0].body) == [metadata_keys.LAUNCH_GATE]
    for created in writes[1:3]:
        assert created.body["metadata"]["ownerReferences"] == [Ref.to(PODS, world.driver()).as_owner()]
    assert {each.resource for each in writes[3:]} == {"pods"}
    assert_no_mount_failed(world)
    world.assert_nothing_left(drivers=1)


@blocking
@pytest.mark.tiers("sandbox", "node")
def test_the_worker_may_only_create_the_dependents(world, task):
    """What every other scenario of this backend rests on."""
    run = task().start()
    driver = world.running_driver()
    worker = client_for(native.kubeconfig_of(world, "worker"))
    found = dependents(world)

    assert [resource for resource, _ in found] == list(DEPENDENTS)
    for resource, obj in found:
        with pytest.raises(Forbidden):
            world.run(worker.delete(Ref.to(resource, obj)))
    world.run(worker.close())
    world.exit(driver, 0)
    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@blocking
def test_only_our_gate_is_removed(world, proxy, task):
    def remove_first_gate(seen):
        world.run(
            world.client.patch(Ref.to(PODS, world.driver()), [{"op": "remove", "path": "/spec/schedulingGates/0"}])
        )

    # Ours moves up the list after the worker has read it.
    proxy.rule(after(remove_first_gate), verb="create", resource="services")
    theirs = [{"name": "example.com/quota"}, {"name": "example.com/queue"}]
    run = task(Job(AT_ONCE, pod={"schedulingGates": theirs})).start()

    pod = world.driver(holds=lambda pod: metadata_keys.LAUNCH_GATE not in gates(pod))
    assert gates(pod) == ["example.com/queue"]
    world.merge(pod, {"spec": {"schedulingGates": None}})
    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@blocking
@pytest.mark.parametrize("resource", CREATES)
def test_a_refused_create_leaves_nothing_and_is_the_error(world, proxy, task, resource):
    refuse(proxy, "not on a Friday", verb="create", resource=resource)

    error = task(retries=1).start().error()

    assert isinstance(error, SparkInfrastructureError)
    assert "not on a Friday" in str(error)
    world.assert_nothing_left(drivers=int(resource != "pods"))
    assert all(gates(pod) == [metadata_keys.LAUNCH_GATE] for pod in world.pods.versions)


@blocking
def test_a_failed_clean_up_does_not_hide_the_refusal(world, proxy, task):
    refuse(proxy, "not on a Friday", verb="create", resource="secrets")
    refuse(proxy, "nor on a Saturday", verb="delete")
    job = task()

    assert "not on a Friday" in str(job.start().error())
    assert "nor on a Saturday" in job.log


@blocking
@pytest.mark.parametrize("resource", CREATES)
def test_a_kill_during_a_create_leaves_nothing(world, proxy, task, resource):
    job = task(retries=1)
    kill_once_created(proxy, resource, job, "failed")

    assert isinstance(job.start().error(), Interrupted)
    world.driver()
    world.assert_nothing_left(drivers=1)


@blocking
def test_no_lost_reply_makes_a_second_object(world, proxy, task):
    rules = [proxy.rule(drop_reply, verb="create", resource=resource) for resource in CREATES]

    assert task(Job(AT_ONCE)).start().result()["state"] == "succeeded"
    assert [rule.hits for rule in rules] == [1, 1, 1]
    world.assert_nothing_left(drivers=1)


@blocking
def test_the_retry_completes_a_gated_pod(world, proxy, task):
    job = task(retries=1)
    end_the_worker_at(proxy, job, "services")
    assert gates(world.reread(world.driver())) == [metadata_keys.LAUNCH_GATE]
    left = dependents(world)
    assert [(resource, obj["immutable"]) for resource, obj in left] == [(SECRETS, True)]

    retry = job.start()
    driver = world.running_driver()

    *same, (last, _) = dependents(world)
    assert (same, last) == (left, SERVICES)
    world.exit(driver, 0)
    assert retry.result()["state"] == "succeeded"
    assert_no_mount_failed(world)
    world.assert_nothing_left(drivers=1)


@pytest.fixture
def dropped_gates(world):
    """As a policy does that sets a gate of its own by replacing the list, or that knows no such field."""
    with mutating_new_pods(world, [{"op": "add", "path": "/spec/schedulingGates", "value": []}]):
        yield


@blocking
@pytest.mark.tiers("sandbox")
def test_a_driver_whose_gate_was_dropped_gets_its_dependents(world, dropped_gates, task):
    run = task().start()
    run.until_logged("Driver ")

    assert not any(map(gates, world.pods.versions))
    assert [resource for resource, _ in dependents(world)] == list(DEPENDENTS)
    world.exit(world.running_driver(), 0)
    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@blocking
@pytest.mark.tiers("sandbox")
def test_the_retry_completes_a_driver_that_started_with_no_gate(world, dropped_gates, proxy, task):
    job = task(retries=1)
    end_the_worker_at(proxy, job, "services")
    driver = world.running_driver()

    retry = job.start()
    retry.until_logged("is running")

    assert [resource for resource, _ in dependents(world)] == list(DEPENDENTS)
    world.exit(driver, 0)
    assert retry.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)


@blocking
def test_a_retry_creates_nothing_for_a_driver_that_was_launched(world, proxy, task):
    job = task(retries=1)
    left_to_a_retry(job)
    retry = job.start()
    retry.until_logged("Adopted")
    world.exit(world.running_driver(), 0)

    assert retry.result()["state"] == "succeeded"
    assert [len(proxy.seen(verb="create", resource=each)) for each in CREATES] == [1, 1, 1]


@blocking
@pytest.mark.tiers("sandbox")
def test_yunikorn_can_bind_the_driver_as_soon_as_it_sees_it(world, proxy, task):
    """Before 1.7 it doesn't wait for gates, and tries once. Here it is quicker than the worker."""
    refusals = []

    def bind(seen):
        name = seen.body["metadata"]["name"]
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": machine.NAME}}
        try:
            world.run(world.client.request(Request("POST", PODS.path(world.namespace, name, "binding"), body=binding)))
        except KubeError as error:
            refusals.append(error)

    proxy.rule(after(bind), verb="create", resource="pods")
    run = task(Job(AT_ONCE, pod={"schedulerName": "yunikorn"})).start()
    run.until_logged("Submitted")

    assert refusals == []
    assert run.result()["state"] == "succeeded"
    assert "YuniKorn" not in run.task.log
    world.assert_nothing_left(drivers=1)


@blocking
@pytest.mark.tiers("sandbox")
def test_the_log_warns_when_a_webhook_hands_a_gated_driver_to_yunikorn(world, task):
    with mutating_new_pods(world, [{"op": "add", "path": "/spec/schedulerName", "value": "yunikorn"}]):
        run = task(queue_timeout_seconds=1).start()
        assert run.error()

    assert run.outcome["cause"] == "queue_timeout"
    assert "YuniKorn before 1.7" in run.task.log
    assert "spark.kubernetes.scheduler.name=yunikorn" in run.task.log
    world.assert_nothing_left(drivers=1)


@blocking
def test_another_application_of_the_same_name_is_never_touched(world, proxy, task):
    other = task(task_id="other", kubernetes_conn_id=world.connection("admin", world.tier.kubeconfig)).start()
    theirs = world.running_driver()
    before = dependents(world)
    refusal = refuse(proxy, "not on a Friday", verb="create", resource="services")

    assert "not on a Friday" in str(task(Job(AT_ONCE), task_id="refused").start().error())
    refusal.lift()
    assert task(Job(AT_ONCE)).start().result()["state"] == "succeeded"
    clash = task(task_id="clash", name=theirs["metadata"]["name"], random_name_suffix=False).start().error()

    assert "is taken by task" in str(clash)
    names = {obj["metadata"]["name"] for obj in (theirs, *(obj for _, obj in before))}
    writes = proxy.seen(when=lambda seen: seen.is_write)
    assert names.isdisjoint(each.name or each.body["metadata"]["name"] for each in writes)
    eventually(lambda: dependents(world), lambda now: now == before)
    world.exit(theirs, 0)
    assert other.result()["state"] == "succeeded"


def network_policies(world):
    return world.run(world.client.list(NETWORK_POLICIES, world.namespace))


@blocking
def test_the_network_policy_of_spark_4_2_goes_with_the_driver(world, task):
    run = task(spark_version="4.2").start()
    driver = world.running_driver()

    [policy] = network_policies(world)
    assert policy["metadata"]["ownerReferences"] == [Ref.to(PODS, driver).as_owner()]
    world.exit(driver, 0)
    assert run.result()["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)
    eventually(lambda: network_policies(world), lambda left: not left)


@blocking
@pytest.mark.tiers("sandbox")
def test_spark_4_2_does_not_run_without_its_network_policy(world, task):
    role = Resource("rbac.authorization.k8s.io/v1", "roles", "Role")
    rules = world.run(world.client.get(role, world.namespace, "worker"))["rules"]
    rules = [rule for rule in rules if rule["resources"] != [NETWORK_POLICIES.plural]]
    older = world.connection("older", world.tier.add_account(world.namespace, "older-role", rules))

    by_tag = task(Job(AT_ONCE), image="spark:4.2.0", kubernetes_conn_id=older)

    assert "create networkpolicies.networking.k8s.io" in str(by_tag.start().error())
    world.assert_nothing_left(drivers=0)


def function_that_leaves(world, deferrable, message, **container):
    """A decorated task whose driver is a script. Its last argument is where the result goes."""
    script = 'for path; do :; done; printf %s "$MESSAGE" > "$path"'
    settings = native.settings(world, Job(script, container=container))

    @spark_on_kubernetes_task(
        **settings, env_vars={"MESSAGE": message}, kubernetes_conn_id=world.connections["worker"], deferrable=deferrable
    )
    def compute(spark):
        raise NotImplementedError

    return Task(world, lambda: compute().operator, retries=1)


def test_a_functions_result_outlives_its_pod(world, deferrable):
    result = {"text": "é" * 2030}
    message = termination_message(result).decode()
    job = function_that_leaves(world, deferrable, message, terminationMessagePath="/tmp/last-words")
    run = job.start(paused=True)
    world.delete(world.ended_driver())
    run.resume()

    assert run.result() == result
    assert job.start().result() == result
    world.assert_nothing_left(drivers=1)


@blocking
@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("", "either the function exited"),
        ('{"version":1,"result":12', "it is not JSON"),
        (termination_message("x" * 5000).decode(), "it takes 5,025 bytes as JSON"),
    ],
    ids=["none", "cut", "oversized"],
)
def test_a_success_without_a_result_fails_the_task(world, deferrable, message, words):
    error = function_that_leaves(world, deferrable, message).start().error()

    assert isinstance(error, SparkResultError)
    assert words in str(error)
    world.assert_nothing_left(drivers=1)


@pytest.mark.slow
@pytest.mark.tiers("sandbox")
@blocking
def test_a_function_takes_and_returns_what_spark_has_values_of(world, deferrable):
    conf = {"spark.master": "local[1]", "spark.ui.enabled": False, "spark.driver.extraJavaOptions": QUICK_START}

    @spark_on_kubernetes_task(image="spark:4", conf=conf, kubernetes_conn_id=world.connections["worker"])
    def latest(spark, day):
        query = "SELECT :day + 1, 12345678901234567.89, TIMESTAMP_NTZ'2026-01-15 10:00:00.123456', INTERVAL 2 DAYS"
        return {"row": spark.sql(query, {"day": day}).first(), "days": {day}}

    day = datetime.date(2026, 1, 14)
    job = Task(world, lambda: latest(day).operator)
    job.start().result()

    at = datetime.datetime.fromisoformat("2026-01-15T10:00:00.123456")
    row = at.date(), Decimal("12345678901234567.89"), at, datetime.timedelta(days=2)
    assert job.xcoms["return_value"] == {"row": row, "days": {day}}


@pytest.mark.slow
@pytest.mark.tiers("sandbox", "node")
def test_the_sensor_follows_a_driver_of_plain_spark_submit(world, tmp_path):
    def sensor(task_id, **arguments):
        connection = world.connections["worker"]
        return Task(world, lambda: SparkApplicationSensor(task_id=task_id, kubernetes_conn_id=connection, **arguments))

    job = SparkJob(
        application="local:///app/job.py",
        image=world.tier.shell_image,
        driver_pod_template=Job().pod_template(world, metadata_keys.DRIVER_CONTAINER),
        conf={"spark.kubernetes.driver.label.report": "daily", "spark.kubernetes.driver.request.cores": "10m"},
    )
    with spark_submit(world.tier.kubeconfig, tmp_path) as submit:
        submit(job, world.namespace, f"{world.name}-daily")
    daily = world.running_driver(1)
    # A newer copy, which a sensor that ignored the labels would follow.
    metadata = {"name": f"{world.name}-weekly", "labels": {"spark-role": "driver", "report": "weekly"}}
    world.create(PODS, {"metadata": metadata, "spec": daily["spec"]})
    weekly = world.running_driver(2)
    by_labels = sensor("labels", driver_labels={"report": "daily"}, deferrable=True).start()
    by_name = sensor("name", driver_pod_name=f"{world.name}-daily").start()
    failing = sensor("failing", driver_pod_name=f"{world.name}-weekly", attach_log=True).start()
    for run in (by_labels, by_name, failing):
        run.until_logged("is running")
    world.exit(daily, 0)
    world.exit(weekly, 3)

    assert by_labels.result()["driver_pod"] == by_name.result()["driver_pod"] == f"{world.name}-daily"
    assert isinstance(failing.error(), SparkJobError)
    assert failing.outcome["exit_code"] == 3
    assert "driver exits with 3" in failing.task.log
    assert metadata_keys.PREFIX not in str(world.pods.versions)
    assert not any(is_deleting(world.reread(pod)) for pod in (daily, weekly))
