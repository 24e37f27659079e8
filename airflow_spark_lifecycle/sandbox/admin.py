"""Blocking requests as the sandbox's administrator, for setting it up and looking it over."""

import http.client
import json
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from airflow_spark_lifecycle.sandbox.errors import SandboxError

Json = dict[str, Any]


def write_kubeconfig(path: Path, cluster: Json, user: Json, namespace: str = "default") -> Path:
    context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "sandbox", "user": user}],
        "contexts": [{"name": "sandbox", "context": context}],
    }
    path.touch(mode=0o600)
    path.write_text(json.dumps(document, indent=2))
    return path


class Admin:
    """Needs no event loop, and reads only the kubeconfig that `write_kubeconfig` makes."""

    def __init__(self, kubeconfig: Path) -> None:
        document = json.loads(kubeconfig.read_text())
        self.cluster: Json = document["clusters"][0]["cluster"]
        user = document["users"][0]["user"]
        self._tls = ssl.create_default_context(cafile=self.cluster["certificate-authority"])
        self._tls.load_cert_chain(user["client-certificate"], user["client-key"])

    def get(self, path: str) -> Json:
        return dict(json.loads(self._request("GET", path)))

    def create(self, path: str, body: Json) -> Json:
        return dict(json.loads(self._request("POST", path, json.dumps(body))))

    def answers(self, path: str) -> bool:
        try:
            self._request("GET", path)
        except SandboxError:
            return False
        return True

    def _request(self, method: str, path: str, body: str | None = None) -> bytes:
        address = urlsplit(self.cluster["server"]).netloc
        connection = http.client.HTTPSConnection(address, context=self._tls, timeout=60)
        try:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise SandboxError(f"{method} {path}: the sandbox's API server does not answer: {error}") from error
        finally:
            connection.close()
        if response.status >= http.HTTPStatus.BAD_REQUEST:
            raise SandboxError(f"{method} {path}: {response.status} {content[:1000].decode(errors='replace')}")
        return content
