"""Connects a command to the cluster. Airflow is imported only for `--conn-id`."""

from __future__ import annotations

import argparse
import asyncio
import logging
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from kubernetes import client, config

from airflow_spark_lifecycle.backends.registry import operators_with
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.credentials import ConfigurationLoader
from airflow_spark_lifecycle.kube.server_access import loading_credentials
from airflow_spark_lifecycle.kube.transport import HttpTransport

_T = TypeVar("_T")

DEPLOYMENT_VARIABLE = "AIRFLOW__SPARK_LIFECYCLE__DEPLOYMENT_ID"
API_GROUPS_VARIABLE = "AIRFLOW__SPARK_LIFECYCLE__API_GROUPS"
# How long a failing request is retried. It is short because someone is waiting at a terminal.
_TIMEOUT_SECONDS = 3
_POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True, slots=True)
class Connection:
    load: ConfigurationLoader
    server: str
    namespace: str | None
    """None means every namespace."""
    deployment_id: str
    api_groups: Sequence[str] = ()

    def run(self, work: Callable[[Cluster], Awaitable[_T]], timeout_seconds: float | None = None) -> _T:
        async def connected() -> _T:
            api = Client(HttpTransport(self.load), timeout_seconds or _TIMEOUT_SECONDS)
            try:
                return await work(Cluster(api))
            finally:
                await api.close()

        return asyncio.run(connected())


def connect(args: argparse.Namespace) -> Connection:
    operators_with(args.api_group or ())  # A mistake is reported before the cluster is looked for.
    # Hide the warning for each retry. The final error is enough.
    logging.getLogger("airflow_spark_lifecycle.kube").setLevel(logging.ERROR)
    # Keep Airflow's logs out of the results: it logs to the standard output that it finds when it is imported.
    with loading_credentials(), redirect_stdout(sys.stderr):
        load, namespace, deployment_id = _from_airflow(args.conn_id) if args.conn_id else _from_environment()
        server = load().host
    given_id = getattr(args, "deployment_id", None)
    scope = None if getattr(args, "all_namespaces", False) else args.namespace or namespace
    return Connection(load, server, scope, deployment_id if given_id is None else given_id, _api_groups(args))


def _api_groups(args: argparse.Namespace) -> Sequence[str]:
    if args.api_group or not args.conn_id:
        return args.api_group or [os.environ.get(API_GROUPS_VARIABLE, "")]
    from airflow_spark_lifecycle import settings

    return [settings.text("api_groups")]


def may_use_pods_account() -> bool:
    # A mistyped KUBECONFIG must not lead to the cluster that this happens to run in.
    return "KUBERNETES_SERVICE_HOST" in os.environ and not os.environ.get("KUBECONFIG")


def has_kubeconfig(conn_id: str) -> bool:
    from airflow_spark_lifecycle.hooks.connection import ClusterAddress

    with redirect_stdout(sys.stderr):
        return ClusterAddress(conn_id).has_kubeconfig()


def _from_airflow(conn_id: str) -> tuple[ConfigurationLoader, str, str]:
    from airflow_spark_lifecycle import compat, settings
    from airflow_spark_lifecycle.hooks.connection import ClusterAddress

    compat.allow_connections_from_database()
    address = ClusterAddress(conn_id)
    return address.load_configuration, address.namespace(), settings.text("deployment_id")


def _from_environment() -> tuple[ConfigurationLoader, str, str]:
    deployment_id, named = os.environ.get(DEPLOYMENT_VARIABLE, ""), os.environ.get("KUBECONFIG")
    files = named or os.path.expanduser("~/.kube/config")
    if any(os.path.exists(os.path.expanduser(each)) for each in files.split(os.pathsep)):
        context = config.list_kube_config_contexts(files)[1]["context"]
        return _loader(config.load_kube_config, config_file=files), context.get("namespace") or "default", deployment_id
    if not may_use_pods_account():
        raise FileNotFoundError(f"there is no kubeconfig at {files}. Set KUBECONFIG, or give --conn-id.")
    return _loader(config.load_incluster_config), _POD_NAMESPACE_FILE.read_text().strip(), deployment_id


def _loader(load_into: Callable[..., None], **options: str) -> ConfigurationLoader:
    def load() -> Any:
        configuration = client.Configuration()
        load_into(client_configuration=configuration, **options)
        return configuration

    return load
