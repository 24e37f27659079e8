"""One job, described once and written out for each backend by a module here.

A module has `API_VERSION`, `CAN` (which of "restart", "ttl" and "operator" it supports), `says_completed(application)`
and `operator(world, job, **arguments)`.
"""

from dataclasses import dataclass, field

FAULT_PREFIX = "sandbox.airflow-spark-lifecycle/"

# It exits when, and as, its pod's annotation `exit` says. Like a JVM, it exits 143 on SIGTERM.
DRIVER = """
trap 'exit {on_sigterm}' TERM
echo "driver is ready"
until grep -q '^exit=' /cues/all; do sleep 0.1 & wait; done
for code in 0 1 3; do
  if grep -q "^exit=.$code" /cues/all; then {last_words}; echo "driver exits with $code"; exit $code; fi
done
"""
AT_ONCE = "echo 'driver is ready'; exit 0"
LASTING_SIDECAR = "trap 'exit 143' TERM; while :; do sleep 1 & wait; done"


@dataclass(frozen=True)
class Job:
    script: str | None = None
    on_sigterm: int = 143
    last_words: str = ":"
    sidecar: str | None = None
    restarts: int = 0
    ttl: int | None = None
    faults: dict = field(default_factory=dict)
    """For the stand-in operators."""
    container: dict = field(default_factory=dict)
    pod: dict = field(default_factory=dict)

    @property
    def annotations(self):
        return {FAULT_PREFIX + name: str(value) for name, value in self.faults.items()}

    def image(self, world):
        return self.container.get("image", world.tier.shell_image)

    def pod_template(self, world, container_name):
        def shell(name, script):
            mounts = [{"name": "cues", "mountPath": "/cues"}]
            command = ["sh", "-c", script, name]
            return {"name": name, "image": world.tier.shell_image, "command": command, "volumeMounts": mounts}

        script = self.script or DRIVER.format(on_sigterm=self.on_sigterm, last_words=self.last_words)
        containers = [{**shell(container_name, script), **self.container}]
        if self.sidecar is not None:
            containers.append(shell("a-sidecar", self.sidecar))
        cues = {"items": [{"path": "all", "fieldRef": {"fieldPath": "metadata.annotations"}}]}
        volumes = [{"name": "cues", "downwardAPI": cues}, *self.pod.get("volumes", ())]
        return {"spec": {"containers": containers, **self.pod, "volumes": volumes}}
