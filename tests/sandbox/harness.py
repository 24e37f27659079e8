from airflow_spark_lifecycle.kube.resources import EVENTS, PODS, Ref, Request, dig
from airflow_spark_lifecycle.sandbox.merge import merge
from tests.support.waiting import until

HOLD = "example.com/hold"
IMAGE = "spark:4.0.0"
CUES = {"name": "cues", "downwardAPI": {"items": [{"path": "all", "fieldRef": {"fieldPath": "metadata.annotations"}}]}}
AWAIT_CUE = "echo waiting; until grep -q ^cue= /cues/all; do sleep 0.05; done"


def shell(script, name="main", **fields):
    mounts = [{"name": "cues", "mountPath": "/cues"}]
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script, name], "volumeMounts": mounts, **fields}


def state_of(pod, name="main"):
    statuses = [each for key in ("containerStatuses", "initContainerStatuses") for each in pod["status"].get(key, ())]
    return next((each["state"] for each in statuses if each["name"] == name), {})


class Space:
    """One namespace of the sandbox."""

    def __init__(self, client, name):
        self.client, self.name = client, name

    async def create(self, resource, name, **fields):
        metadata = {"name": name, **fields.pop("metadata", {})}
        body = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}
        return Ref.to(resource, await self.client.create(resource, self.name, body))

    async def pod(self, *containers, annotations=None, **spec):
        spec = {"restartPolicy": "Never", "containers": containers, **spec, "volumes": [CUES, *spec.get("volumes", ())]}
        return await self.create(PODS, "job", metadata={"finalizers": [HOLD], "annotations": annotations}, spec=spec)

    async def until(self, ref, holds):
        return await until(lambda: self.client.reread(ref), holds)

    async def ended(self, pod):
        return await self.until(pod, lambda seen: seen["status"]["phase"] in ("Succeeded", "Failed"))

    async def waiting(self, pod):
        """Until the script has got to `AWAIT_CUE`, with its traps set."""
        await self.until(pod, lambda seen: seen["status"]["phase"] == "Running")
        last = (await self.client.reread(pod))["spec"]["containers"][-1]["name"]
        await until(lambda: self.log(pod, container=last), lambda text: "waiting" in text)

    async def annotate(self, ref, annotations):
        await merge(self.client, ref, {"metadata": {"annotations": annotations}})

    async def cue(self, pod):
        await self.annotate(pod, {"cue": "go"})

    async def release(self, ref):
        await merge(self.client, ref, {"metadata": {"finalizers": None}})

    def log_stream(self, pod, **query):
        return self.client.transport.stream(Request("GET", PODS.path(self.name, pod.name, "log"), query))

    async def log(self, pod, **query):
        async with self.log_stream(pod, **query) as chunks:
            return b"".join([chunk async for chunk in chunks]).decode()

    async def events(self, reason):
        return [event for event in await self.client.list(EVENTS, self.name) if event["reason"] == reason]

    async def killed(self):
        return [dig(event, "involvedObject", "fieldPath") for event in await self.events("Killing")]
