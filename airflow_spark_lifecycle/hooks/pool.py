"""One client, and one set of watches, for each connection on each event loop."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from airflow_spark_lifecycle.hooks.connection import ClusterAddress
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.transport import HttpTransport


@dataclass(slots=True)
class _Shared:
    cluster: Cluster
    users: int = 0


_pool: dict[tuple[asyncio.AbstractEventLoop, ClusterAddress, str | None], _Shared] = {}


@asynccontextmanager
async def shared_cluster(address: ClusterAddress, server_key: str | None = None) -> AsyncIterator[Cluster]:
    """`server_key` keeps new users apart from old ones once the connection has been pointed at another cluster."""
    key = (asyncio.get_running_loop(), address, server_key)
    if key not in _pool:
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
