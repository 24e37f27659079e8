"""Loads a cluster's credentials from an Airflow connection, and shares one client among a triggerer's triggers.

A triggerer imports this module on its event loop, so each client is imported only where it is used.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from airflow_spark_lifecycle.hooks import DEFAULT_CONN_ID

if TYPE_CHECKING:
    from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook

    from airflow_spark_lifecycle.kube.cluster import Cluster
    from airflow_spark_lifecycle.model.task_variable import Location


@dataclass(frozen=True, slots=True)
class ClusterAddress:
    """Says which cluster to use. It holds no credentials, so it can be serialized with a trigger."""

    kubernetes_conn_id: str | None = DEFAULT_CONN_ID
    in_cluster: bool | None = None
    config_file: str | None = None
    cluster_context: str | None = None

    @classmethod
    def of(cls, location: Location) -> ClusterAddress:
        return cls(location.kubernetes_conn_id, location.in_cluster, location.config_file, location.cluster_context)

    def namespace(self) -> str:
        return self._hook().get_namespace() or "default"

    def has_kubeconfig(self) -> bool:
        """Whether it names a kubeconfig. If not, each process uses the credentials that it finds around it."""
        extra = self._hook().conn_extras
        return bool(self.config_file or extra.get("kube_config") or extra.get("kube_config_path"))

    def _hook(self, configuration: Any = None) -> KubernetesHook:
        from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook

        from airflow_spark_lifecycle.hooks.cluster_connection import read_extra

        hook = KubernetesHook(
            conn_id=self.kubernetes_conn_id,
            client_configuration=configuration,
            in_cluster=self.in_cluster,
            config_file=self.config_file,
            cluster_context=self.cluster_context,
        )
        # So that the hook uses what was checked. Its own lookup takes an outage for a missing connection.
        hook.conn_extras = read_extra(self.kubernetes_conn_id)
        return hook

    def load_configuration(self) -> Any:
        """Return a new `Configuration`. The Kubernetes client's global default would let two connections mix."""
        from kubernetes.client import Configuration
        from kubernetes.config import load_incluster_config

        from airflow_spark_lifecycle.kube.server_access import proxy_of

        configuration = Configuration()
        hook = self._hook(configuration)
        try:
            hook.get_conn()
        except (ImportError, ValueError):
            # The client fails like this on a proxy that we would refuse too, but with a less helpful message.
            proxy_of(configuration)
            raise
        if hook.is_in_cluster:
            self._check_no_context_is_lost(hook.conn_extras)
        if not configuration.api_key and hook.is_in_cluster:
            # With `in_cluster`, the hook loads the credentials into the global default only.
            load_incluster_config(client_configuration=configuration)
        if str(hook.conn_extras.get("disable_verify_ssl")).strip().lower() == "true":
            _disable_verify_ssl(configuration)
        return configuration

    def _check_no_context_is_lost(self, extra: dict[str, Any]) -> None:
        from airflow_spark_lifecycle.hooks.cluster_connection import refusal

        if (self.cluster_context or extra.get("cluster_context")) and not (self.in_cluster or extra.get("in_cluster")):
            raise refusal(
                self.kubernetes_conn_id,
                "there is a cluster_context but no kubeconfig, so the job would run in this pod's own cluster. "
                "Set kube_config_path, or in_cluster if that is what you want.",
            )


def _disable_verify_ssl(configuration: Any) -> None:
    # Older hooks disable it in the global default only, and each token refresh restores the kubeconfig's value.
    configuration.verify_ssl = False
    if (refresh := configuration.refresh_api_key_hook) is not None:

        def refresh_and_disable(refreshed: Any) -> None:
            refresh(refreshed)
            refreshed.verify_ssl, refreshed.refresh_api_key_hook = False, refresh_and_disable

        configuration.refresh_api_key_hook = refresh_and_disable


@dataclass(slots=True)
class _Shared:
    cluster: Cluster
    users: int = 0


_pool: dict[tuple[asyncio.AbstractEventLoop, ClusterAddress, str | None], _Shared] = {}


@asynccontextmanager
async def shared_cluster(address: ClusterAddress, server_key: str | None = None) -> AsyncIterator[Cluster]:
    """The connection's shared client. `server_key` identifies the API server, in case the connection is edited."""
    key = (asyncio.get_running_loop(), address, server_key)
    if key not in _pool:
        from airflow_spark_lifecycle.kube.client import Client
        from airflow_spark_lifecycle.kube.cluster import Cluster
        from airflow_spark_lifecycle.kube.transport import HttpTransport

        _pool[key] = _Shared(Cluster(Client(HttpTransport(address.load_configuration)), share_watches=True))
    shared = _pool[key]
    shared.users += 1
    try:
        yield shared.cluster
    finally:
        shared.users -= 1
        if not shared.users:
            del _pool[key]
            await shared.cluster.client.close()
