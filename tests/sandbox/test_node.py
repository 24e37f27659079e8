"""The stand-in node against what a kubelet was seen to do."""

import re
import ssl
import sys
from http.client import HTTPSConnection

import psutil
import pytest

from airflow_spark_lifecycle.kube.api_errors import Invalid
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, PODS, SECRETS, Request, dig
from tests.sandbox.harness import AWAIT_CUE, shell, state_of
from tests.support.waiting import until

MAIN = "spec.containers{main}"
STUBBORN = f"trap '' TERM; {AWAIT_CUE}"


def outcome(pod):
    ending = state_of(pod)["terminated"]
    return pod["status"]["phase"], ending["exitCode"], ending["reason"]


async def test_a_finished_pod_that_is_deleted_keeps_its_result_and_log(space):
    pod = await space.pod(shell("echo done"))
    await space.ended(pod)
    await space.client.delete(pod)
    seen = await space.client.reread(pod)
    assert outcome(seen) == ("Succeeded", 0, "Completed")
    assert seen["status"]["observedGeneration"] < seen["metadata"]["generation"]
    assert await space.killed() == []
    assert await space.log(pod) == "done\n"


async def test_exit_0_on_sigterm_looks_like_success_but_for_the_event(space):
    retention = {"sandbox.airflow-spark-lifecycle/log-retention-seconds": "0"}
    pod = await space.pod(shell(f"trap 'exit 0' TERM; {AWAIT_CUE}"), annotations=retention)
    await space.waiting(pod)
    await space.client.delete(pod)
    seen = await space.until(pod, lambda seen: seen["metadata"]["deletionGracePeriodSeconds"] == 0)
    assert outcome(seen) == ("Succeeded", 0, "Completed")
    assert seen["status"]["observedGeneration"] == seen["metadata"]["generation"]
    assert await space.killed() == [MAIN]
    await until(lambda: space.log(pod), lambda text: text.startswith("unable to retrieve container logs for"))
    await space.release(pod)
    assert await space.client.reread(pod) is None


@pytest.mark.parametrize("grace_seconds", [1, 0])
async def test_ignoring_sigterm_ends_in_sigkill(space, grace_seconds):
    pod = await space.pod(shell(STUBBORN))
    await space.waiting(pod)
    await space.client.delete(pod, grace_seconds=grace_seconds)
    assert outcome(await space.ended(pod)) == ("Failed", 137, "Error")
    assert await space.killed() == [MAIN]


async def test_a_killed_sidecar_fails_the_pod_of_a_finished_container(space):
    pod = await space.pod(shell("true"), shell(AWAIT_CUE, "sidecar"))
    await space.until(pod, lambda seen: "terminated" in state_of(seen) and seen["status"]["phase"] == "Running")
    await space.client.delete(pod)
    assert outcome(await space.ended(pod)) == ("Failed", 0, "Completed")
    assert await space.killed() == ["spec.containers{sidecar}"]


async def test_an_eviction_keeps_its_condition(space):
    pod = await space.pod(shell(AWAIT_CUE))
    await space.waiting(pod)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    await space.client.request(Request("POST", PODS.path(space.name, pod.name, "eviction"), body=eviction))
    status = (await space.ended(pod))["status"]
    assert status["phase"] == "Failed"
    assert "DisruptionTarget" in [condition["type"] for condition in status["conditions"]]
    assert await space.killed() == [MAIN]


async def test_init_containers_run_first_and_a_native_sidecar_is_stopped_last(space):
    shared = {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
    pod = await space.pod(
        shell("cat /shared/note > /dev/termination-log", **shared),
        initContainers=[
            shell("sleep 600", "proxy", restartPolicy="Always"),
            shell("printf prepared > /shared/note", "prepare", **shared),
        ],
        volumes=[{"name": "shared", "emptyDir": {}}],
    )
    seen = await space.ended(pod)
    assert outcome(seen) == ("Succeeded", 0, "Completed")
    assert state_of(seen)["terminated"]["message"] == "prepared"
    assert await space.killed() == ["spec.initContainers{proxy}"]


async def test_a_mounted_python_file_can_write_the_termination_message(space):
    await space.create(CONFIG_MAPS, "code", data={"job.py": 'open("/dev/termination-log", "r+").write("[3]")'})
    container = shell(f"{sys.executable} /code/job.py", volumeMounts=[{"name": "code", "mountPath": "/code"}])
    pod = await space.pod(container, volumes=[{"name": "code", "configMap": {"name": "code"}}])
    assert state_of(await space.ended(pod))["terminated"]["message"] == "[3]"


async def test_a_failed_init_container_fails_the_pod(space):
    seen = await space.ended(await space.pod(shell("true"), initContainers=[shell("exit 3", "prepare")]))
    assert seen["status"]["phase"] == "Failed"
    assert state_of(seen) == {"waiting": {"reason": "PodInitializing"}}


async def test_a_containers_other_processes_end_with_it(space):
    pod = await space.pod(shell("sleep 600 & echo $!"))
    await space.ended(pod)
    child = int(await space.log(pod))
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


async def test_the_environment_is_the_pods_and_not_the_hosts(space):
    await space.create(SECRETS, "login", stringData={"password": "$(NAME)"})
    await space.create(CONFIG_MAPS, "settings", data={"COLOUR": "red"})
    env = [
        {"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}},
        {"name": "MIX", "value": "$(NAME) $(COLOUR) $$(NAME) $(UNKNOWN)"},
    ]
    script = 'echo "$MIX|$PASSWORD|$PYTEST_VERSION|$(NAME)"'
    pod = await space.pod(shell(script, env=env, envFrom=[{"configMapRef": {"name": "settings"}}]))
    await space.ended(pod)
    assert await space.log(pod) == "job red $(NAME) $(UNKNOWN)|$(NAME)||job\n"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"envFrom": [{"secretRef": {"name": "absent"}}]}, "CreateContainerConfigError"),
        ({"image": "registry.invalid/spark:4"}, "ImagePullBackOff"),
        ({"image": "Not A Name"}, "InvalidImageName"),
    ],
)
async def test_a_container_that_cannot_start_says_why(space, fields, reason):
    pod = await space.pod(shell("true", **fields))
    await space.until(pod, lambda seen: dig(state_of(seen), "waiting", "reason") == reason)
    with pytest.raises(Invalid, match="waiting to start"):
        await space.log(pod)


async def test_a_missing_volume_holds_the_pod_until_it_is_there(space):
    container = shell("cat /etc/late/word", volumeMounts=[{"name": "late", "mountPath": "/etc/late"}])
    pod = await space.pod(container, volumes=[{"name": "late", "configMap": {"name": "late"}}])
    await until(lambda: space.events("FailedMount"))
    assert state_of(await space.client.reread(pod)) == {"waiting": {"reason": "ContainerCreating"}}
    await space.create(CONFIG_MAPS, "late", data={"word": "here"})
    await space.ended(pod)
    assert await space.log(pod) == "here"


@pytest.mark.parametrize(("selector", "cpu"), [({"disk": "ssd"}, "1"), ({}, "5000")])
async def test_a_pod_that_does_not_fit_is_unschedulable(space, selector, cpu):
    pod = await space.pod(shell("true", resources={"requests": {"cpu": cpu}}), nodeSelector=selector)
    seen = await space.until(pod, lambda seen: seen["status"].get("conditions"))
    assert [(each["type"], each["reason"]) for each in seen["status"]["conditions"]] == [
        ("PodScheduled", "Unschedulable")
    ]


async def test_a_gated_pod_runs_once_its_gate_is_removed(space):
    pod = await space.pod(shell("true"), schedulingGates=[{"name": "example.com/gate"}])
    await space.client.patch(pod, [{"op": "remove", "path": "/spec/schedulingGates"}])
    assert outcome(await space.ended(pod)) == ("Succeeded", 0, "Completed")


async def test_logs(space):
    pod = await space.pod(shell(f"{AWAIT_CUE}; echo two >&2; echo three"))
    await space.waiting(pod)
    async with space.log_stream(pod, follow="true") as chunks:
        assert await anext(chunks) == b"waiting\n"
        await space.cue(pod)
        assert b"".join([chunk async for chunk in chunks]) == b"two\nthree\n"
    assert await space.log(pod, tailLines="1") == "three\n"
    assert await space.log(pod, limitBytes="4") == "wait"
    assert await space.log(pod, sinceTime="2200-01-01T00:00:00Z") == ""
    stamped = await space.log(pod, timestamps="true", sinceTime="2000-01-01T00:00:00Z")
    assert re.fullmatch(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z \w+\n){3}", stamped)


def test_the_log_port_serves_only_the_api_server(stand_ins):
    port = stand_ins.admin.get("/api/v1/nodes/sandbox")["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"]
    keys = stand_ins.folder / "pki"
    tls = ssl.create_default_context(cafile=keys / "internal-ca.crt")

    def ask():
        connection = HTTPSConnection("127.0.0.1", port, context=tls, timeout=30)
        connection.request("GET", "/containerLogs/default/absent/main")
        return connection.getresponse().status

    with pytest.raises((ssl.SSLError, ConnectionError)):
        ask()
    tls.load_cert_chain(keys / "apiserver-client.crt", keys / "apiserver-client.key")
    assert ask() == 404
