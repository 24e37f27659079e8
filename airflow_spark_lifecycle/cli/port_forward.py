"""Passes connections from a port on loopback to a port of a pod, as `kubectl port-forward` does."""

from __future__ import annotations

import re
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from kubernetes import client
from kubernetes.stream import portforward

from airflow_spark_lifecycle.cli import output
from airflow_spark_lifecycle.kube.api_errors import Forbidden, KubeError
from airflow_spark_lifecycle.kube.server_access import loading_credentials

LOOPBACK = "127.0.0.1"

_CHUNK_BYTES = 1 << 16
_DRAIN_SECONDS = 5


@dataclass(frozen=True, slots=True)
class PodPort:
    configuration: Any = field(repr=False)
    namespace: str
    pod: str
    port: int

    @contextmanager
    def connect(self) -> Iterator[socket.socket]:
        """Opens a connection to the port, on a WebSocket of its own. Raises `KubeError`."""
        # `portforward` changes its client while it runs, so threads can't share one.
        with loading_credentials(), client.ApiClient(self.configuration) as api:
            method = client.CoreV1Api(api).connect_get_namespaced_pod_portforward
            try:
                forward = portforward(method, self.pod, self.namespace, ports=str(self.port))
            except client.ApiException as error:
                raise self._failure(str(error.reason)) from None
        try:
            yield forward.socket(self.port)
        finally:
            _drain(forward.socket(self.port))
            forward.close()

    def _failure(self, reason: str) -> KubeError:
        # The client gives the status only as text, followed by the response's headers and its body.
        if re.match(r"Handshake status 403\b", reason):
            return Forbidden(
                f"These credentials may not forward a port. They need get and create on pods/portforward "
                f"in namespace {self.namespace}."
            )
        return KubeError(f"Could not forward to port {self.port} of {self.pod}: {reason.partition(' -+-+- ')[0]}")


class LocalPort(socketserver.ThreadingTCPServer):
    """It takes its port at once, which raises `OSError` if that is in use. 0 means any free one."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN
    target: PodPort

    def __init__(self, port: int) -> None:
        super().__init__((LOOPBACK, port), _Relay)

    @contextmanager
    def forwarding_to(self, target: PodPort) -> Iterator[None]:
        self.target = target
        # The client's own threads catch no network error.
        earlier_hook, threading.excepthook = threading.excepthook, _warn_of_thread
        threading.Thread(target=self.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()
            threading.excepthook = earlier_hook


class _Relay(socketserver.BaseRequestHandler):
    server: LocalPort

    def handle(self) -> None:
        try:
            with self.server.target.connect() as remote:
                threading.Thread(target=_copy, args=(self.request, remote), daemon=True).start()
                _copy(remote, self.request)
        except KubeError as error:
            output.print_problem("warning", str(error))


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(_CHUNK_BYTES):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _drain(remote: socket.socket) -> None:
    # If its socket is closed with data unread, the client's thread crashes and leaves the WebSocket open.
    with suppress(OSError):
        remote.shutdown(socket.SHUT_WR)
        remote.settimeout(_DRAIN_SECONDS)
        while remote.recv(_CHUNK_BYTES):
            pass


def _warn_of_thread(failure: threading.ExceptHookArgs) -> None:
    output.print_problem("warning", f"A forwarded connection has failed: {failure.exc_value!r}")
