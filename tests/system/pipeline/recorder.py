"""Keeps what exists only while a job runs: every version of its objects, its pods' own logs, and its trigger."""

import base64
import contextlib
import io
import json
import subprocess
import zipfile

KINDS = ("pods", "configmaps", "secrets", "services", "events", "sparkapplications.sparkoperator.k8s.io")


class Recorder(contextlib.ExitStack):
    def __init__(self, node, namespace, folder):
        super().__init__()
        self._node, self._namespace, self._folder = node, namespace, folder
        self._logs = {}
        self.triggers = set()
        for kind in KINDS:
            watch = [node.kubectl, f"--kubeconfig={node.kubeconfig}", "get", kind, "-n", namespace, "-w", "-o", "json"]
            output = self.enter_context((folder / f"{kind}.json").open("w"))
            self.callback(self.enter_context(subprocess.Popen(watch, stdout=output)).kill)

    def look(self, airflow):
        self.triggers.update(airflow.trigger_arguments())
        # An open file can still be read after the kubelet has deleted it.
        with contextlib.suppress(FileNotFoundError):
            for path in self._node.pod_logs.glob(f"{self._namespace}_*/*/*.log"):
                if path not in self._logs:
                    self._logs[path] = self.enter_context(path.open("rb"))

    def objects(self, kind):
        text, decoder = (self._folder / f"{kind}.json").read_text(), json.JSONDecoder()
        found = []
        while text := text.lstrip():
            obj, end = decoder.raw_decode(text)
            found.append(obj)
            text = text[end:]
        return found

    def pod_logs(self):
        """By the pod's name."""
        for file in self._logs.values():
            file.seek(0)
        return {path.parts[-3].split("_")[1]: file.read().decode(errors="replace") for path, file in self._logs.items()}


def as_text(obj):
    """With whatever it holds in base64, or in a zip file, made readable."""
    parts = [json.dumps(obj).encode()]
    for encoded in (obj.get("data" if obj["kind"] == "Secret" else "binaryData") or {}).values():
        parts.append(content := base64.b64decode(encoded))
        if zipfile.is_zipfile(io.BytesIO(content)):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                parts += map(archive.read, archive.namelist())
    return b"\n".join(parts).decode(errors="replace")
