"""`spark-lifecycle check`: checks the set-up. All that it creates is a test application, which it deletes again."""

from __future__ import annotations

import argparse
import asyncio
import signal

from airflow_spark_lifecycle.backends.manifest.backend import ManifestBackend
from airflow_spark_lifecycle.backends.registry import operators_with, versions_of
from airflow_spark_lifecycle.cli import accounts, helm_chart
from airflow_spark_lifecycle.cli.check_accounts import AccountChecks, Caller, parts_played_by
from airflow_spark_lifecycle.cli.check_operator import check_operator
from airflow_spark_lifecycle.cli.connection import Connection, connect, has_kubeconfig, may_use_pods_account
from airflow_spark_lifecycle.cli.findings import Finding, report
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.permissions import Permission
from airflow_spark_lifecycle.kube.resources import NAMESPACES, Request
from airflow_spark_lifecycle.sweeper.inventory import is_served

_TERMINATED = 128 + signal.SIGTERM
_COMPONENTS = ("worker", "triggerer", "driver", "sweeper")


def run(args: argparse.Namespace) -> int:
    connection = connect(args)
    is_from_connection = bool(args.conn_id) and has_kubeconfig(args.conn_id)

    async def run_checks(cluster: Cluster) -> list[Finding]:
        checks = asyncio.create_task(_Checks(cluster.client, connection, args, is_from_connection).run())
        # As on Ctrl-C, the test applications are deleted before the command ends.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, checks.cancel)
        return await checks

    try:
        findings = connection.run(run_checks)
    except asyncio.CancelledError:
        return _TERMINATED
    return report(findings, as_json=args.json)


class _Checks:
    def __init__(
        self, client: Client, connection: Connection, args: argparse.Namespace, is_from_connection: bool
    ) -> None:
        self._client, self._connection, self._args = client, connection, args
        self._namespace = connection.namespace or "default"
        self._is_from_connection = is_from_connection
        self._operators: list[ManifestBackend] = []

    async def run(self) -> list[Finding]:
        # Unlike /version, discovery is refused to someone with no credentials.
        await self._client.request(Request("GET", "/api"))
        user = await accounts.own_user(self._client)
        is_admin = not await accounts.missing_for(self._client, None, self._namespace, [Permission("*", "*", "*")])
        # A kubeconfig's path or plugin can lead an administrator to their own credentials, even in a connection.
        own_parts = frozenset[str]() if is_admin else self._own_parts(user)
        caller = Caller(user, is_admin, own_parts, self._is_from_connection)
        namespace = await self._namespace_exists(is_airflows=bool(own_parts))
        findings = [await self._connects(user), namespace, await self._crds()]
        if namespace.status != "failed":
            answers = await self._operators_answer()
            # No account needs rights to an operator that runs nothing.
            live = [each for each, found in zip(self._operators, answers, strict=True) if found.status != "warning"]
            findings += [*answers, *await self._accounts(live, caller)]
        if self._connection.deployment_id:
            findings.append(Finding("deployment_id", "ok", self._connection.deployment_id))
        return findings

    def _own_parts(self, user: str | None) -> frozenset[str]:
        return parts_played_by(
            user,
            said={part for part in _COMPONENTS if None in (getattr(self._args, part) or ())},
            is_from_connection=self._is_from_connection,
            is_beside_airflow=bool(self._args.conn_id) or may_use_pods_account(),
        )

    async def _connects(self, user: str | None) -> Finding:
        version = (await self._client.request(Request("GET", "/version"))).get("gitVersion")
        detail = f"Kubernetes {version} at {self._connection.server}"
        return Finding("connection", "ok", f"{detail}, as {user}" if user else detail)

    async def _crds(self) -> Finding:
        served: list[str] = []
        operators = operators_with(self._connection.api_groups)
        for operator in operators:
            versions = [
                each.resource.api_version for each in versions_of(operator) if await is_served(self._client, each)
            ]
            served += versions
            self._operators += [operator] if versions else []
        if absent := [
            each.resource.api_version for each in operators if each.is_vendors and each not in self._operators
        ]:
            return Finding("CRDs", "failed", f"The cluster has no SparkApplication in {', '.join(absent)}.")
        if not served:
            return Finding(
                "CRDs", "warning", "No Spark operator's CRD is installed, so only SparkNativeOperator works."
            )
        return Finding("CRDs", "ok", ", ".join(served))

    async def _namespace_exists(self, *, is_airflows: bool) -> Finding:
        if "namespace" in self._args.skip:
            return Finding.skipped("namespace")
        if not await accounts.may(self._client, self._namespace, NAMESPACES, "get"):
            detail = f"These credentials may not read namespace {self._namespace}."
            return Finding("namespace", "skipped" if is_airflows else "unchecked", detail)
        if await self._client.get(NAMESPACES, None, self._namespace) is None:
            return Finding("namespace", "failed", f"There is no namespace {self._namespace}.")
        return Finding("namespace", "ok", self._namespace)

    async def _operators_answer(self) -> list[Finding]:
        async def check(operator: ManifestBackend) -> Finding:
            if not {"operator", operator.resource.group}.isdisjoint(self._args.skip):
                return Finding.skipped(f"operator {operator.resource.group}")
            return await check_operator(self._client, operator, self._namespace, self._args.timeout)

        # An error in one must not cut short another's clean-up.
        results = await asyncio.gather(*map(check, self._operators), return_exceptions=True)
        if errors := [each for each in results if isinstance(each, BaseException)]:
            raise errors[0]
        return [each for each in results if isinstance(each, Finding)]

    async def _accounts(self, operators: list[ManifestBackend], caller: Caller) -> list[Finding]:
        releases, skip = await helm_chart.find_releases(self._client), self._args.skip
        named = {part: getattr(self._args, part) or () for part in _COMPONENTS if part not in skip}
        checks = AccountChecks(self._client, self._namespace, operators, releases, named, caller)
        findings = []
        for component in _COMPONENTS:
            findings += [Finding.skipped(component)] if component in skip else await checks.check(component)
        return findings
