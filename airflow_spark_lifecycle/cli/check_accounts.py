"""Checks the accounts of Airflow, the drivers and the sweeper. One passes only if it exists and was asked about."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from airflow_spark_lifecycle.backends.manifest.backend import ManifestBackend
from airflow_spark_lifecycle.backends.registry import NATIVE
from airflow_spark_lifecycle.cli import accounts, roles
from airflow_spark_lifecycle.cli.accounts import SERVICE_ACCOUNTS
from airflow_spark_lifecycle.cli.findings import Finding
from airflow_spark_lifecycle.cli.helm_chart import Release
from airflow_spark_lifecycle.cli.roles import Account
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.permissions import Permission
from airflow_spark_lifecycle.kube.resources import SECRETS

# Ours and that of Apache's chart, and that of Kubeflow's chart.
_USUAL_DRIVERS = (roles.DRIVER_ACCOUNT, "spark-operator-spark")
_MAY_NOT_READ = "These credentials may not read service accounts."
_PARTS = {"worker": {"worker"}, "scheduler": {"worker", "sweeper"}, "triggerer": {"triggerer", "sweeper"}}


def parts_played_by(
    user: str | None, *, said: Collection[str], is_from_connection: bool, is_beside_airflow: bool
) -> frozenset[str]:
    """Which of Airflow's parts use these credentials. None do if they seem to be a person's.

    `said` has the parts that were given as `self`. A connection's own kubeconfig serves every part.
    """
    component = _component_in(user)
    if is_from_connection and component != "triggerer":
        return frozenset({"worker", "triggerer", "sweeper"})
    if said:
        return frozenset({*said, "sweeper"} if "triggerer" in said else said)
    if component is not None:
        return frozenset(_PARTS[component])
    return frozenset({"worker", "triggerer", "sweeper"} if is_beside_airflow else ())


def _component_in(user: str | None) -> str | None:
    """The part of Airflow in a Helm chart's account, as in prod-airflow-worker or prod-airflow-worker-kubernetes."""
    found = re.fullmatch(r"system:serviceaccount:.*:(?:.*-)?(worker|scheduler|triggerer)(?:-.*)?", user or "")
    return found[1] if found else None


class Caller(NamedTuple):
    user: str | None
    """Who runs the command, if the API server says."""
    is_admin: bool
    own_parts: Collection[str]
    """The parts of Airflow that use these credentials."""
    is_from_connection: bool
    """Whether they come from an Airflow connection's own kubeconfig, which is then used in place of any account."""


@dataclass(frozen=True, slots=True)
class AccountChecks:
    client: Client
    namespace: str
    """Where Spark runs."""
    operators: Sequence[ManifestBackend]
    releases: Sequence[Release]
    named: Mapping[str, Sequence[tuple[str, str] | None]]
    """For each component that isn't skipped. None stands for these credentials, and an empty namespace for Spark's."""
    caller: Caller

    async def check(self, component: str) -> list[Finding]:
        if chosen := [each and Account(each[0] or self.namespace, each[1]) for each in self.named[component]]:
            chosen += [None] if self.caller.is_from_connection and component in self.caller.own_parts else []
            return [await self._account(component, account) for account in dict.fromkeys(chosen)]
        if self.caller.is_from_connection and self.caller.is_admin and component in ("worker", "triggerer"):
            return [self._unknown(component, "Here the connection gives an administrator's credentials.")]
        if component in self.caller.own_parts:
            return [await self._own(component)]
        out_of_sight = Finding(component, "skipped", "Airflow's credentials can't check it. An administrator's can.")
        if component == "sweeper":
            return [out_of_sight] if self.caller.own_parts else await self._usual_schedulers()
        findings = await (self._usual_drivers() if component == "driver" else self._usual_airflow(component))
        return [out_of_sight if self.caller.own_parts and each.status == "unchecked" else each for each in findings]

    async def _own(self, component: str) -> Finding:
        finding = await self._account(component, None)
        if (component, _component_in(self.caller.user), finding.status) == ("worker", "scheduler", "failed"):
            return replace(finding, status="warning", detail=f"{finding.detail} Only LocalExecutor needs that.")
        return finding

    def _likely_releases(self) -> Sequence[Release]:
        return [r for r in self.releases if (r.namespace, r.name) == ("airflow", "airflow")] or self.releases

    async def _usual_airflow(self, component: str) -> list[Finding]:
        usual, releases = roles.chart_accounts()[component][0], self._likely_releases()
        if len(releases) > 1:
            return [self._unknown(component, f"There are several Airflows: {', '.join(map(str, releases))}.")]
        if releases:
            found = releases[0].workers if component == "worker" else releases[0].triggerers
            findings = [await self._account(component, account) for account in found]
            if not found or (component == "worker" and releases[0].has_unknown_workers):
                findings.append(self._unknown(component, f"Found no {component} account in the release {releases[0]}."))
            return findings
        if exists := await self._exists(usual):
            return [await self._account(component, usual)]
        reason = (
            _MAY_NOT_READ if exists is None else f"Found no account {usual}, and no release of Airflow's Helm chart."
        )
        return [self._unknown(component, reason)]

    def _unknown(self, component: str, reason: str) -> Finding:
        detail = f"{reason} Name the account with --{component} NAMESPACE/NAME."
        if not self.caller.is_admin:
            detail += f" If the {component} uses these very credentials, give --{component} self."
        return Finding(component, "unchecked", detail)

    async def _usual_drivers(self) -> list[Finding]:
        exists = {name: await self._exists(Account(self.namespace, name)) for name in _USUAL_DRIVERS}
        if found := [Account(self.namespace, name) for name in exists if exists[name]]:
            return [await self._account("driver", account) for account in found]
        if None in exists.values():
            return [Finding("driver", "unchecked", _MAY_NOT_READ)]
        detail = (
            f"Namespace {self.namespace} has no account {' or '.join(_USUAL_DRIVERS)}. "
            "Apply what `spark-lifecycle rbac` prints, or name yours with --driver NAME."
        )
        # Only a Spark operator could still make one.
        return [Finding("driver", "unchecked" if self.operators else "failed", detail)]

    async def _usual_schedulers(self) -> list[Finding]:
        """Checks the schedulers of the Airflow in question. A managed Airflow's have no service account."""
        given = [self.named[part] for part in ("worker", "triggerer") if part in self.named]
        named = {each for some in given for each in some}
        releases = [each for each in self.releases if not named.isdisjoint((*each.workers, *each.triggerers))]
        found: Sequence[Account] = ()
        if given and not (named or self.caller.is_from_connection):
            releases, usual = list(self._likely_releases()), roles.chart_accounts()["sweeper"][0]
            found = [usual] if not releases and await self._exists(usual) else ()
        if len(releases) == 1:
            found = releases[0].schedulers
        detail = "Found no account of the scheduler, which runs the sweeper. Name it with --sweeper NAMESPACE/NAME."
        return [await self._account("sweeper", each) for each in found] or [Finding("sweeper", "skipped", detail)]

    async def _exists(self, account: Account) -> bool | None:
        """Whether the account exists. None if these credentials may not know."""
        if account.user == self.caller.user:
            return True
        if not await accounts.may(self.client, account.namespace, SERVICE_ACCOUNTS, "get"):
            return None
        return await self.client.get(SERVICE_ACCOUNTS, *account) is not None

    async def _account(self, component: str, account: Account | None) -> Finding:
        title = f"{component} {account or '(these credentials)'}"
        if account is None:
            return await self._permissions(title, component, None)
        if component == "driver" and account.namespace != self.namespace:
            return Finding(title, "failed", f"A driver's account must be in its own namespace, {self.namespace}.")
        # RBAC answers for any name, whether or not it has an account.
        exists = await self._exists(account)
        if exists is False:
            detail = f"There is no service account {account.name} in namespace {account.namespace}."
            return Finding(title, "failed", detail)
        if account.user != self.caller.user and not await accounts.may(self.client, None, accounts.REVIEWS, "create"):
            return Finding(title, "unchecked", "These credentials may not create subjectaccessreviews.")
        finding = await self._permissions(title, component, account)
        if exists:
            return finding
        if finding.status == "failed":
            return Finding(title, "failed", f"It lacks permissions, or doesn't exist. {_MAY_NOT_READ}", finding.missing)
        return Finding(title, "unchecked", f"The name has the permissions, but may have no account. {_MAY_NOT_READ}")

    async def _permissions(self, title: str, component: str, account: Account | None) -> Finding:
        backends, other = [*self.operators, NATIVE], account if account and account.user != self.caller.user else None
        namespace: str | None = self.namespace
        wanted = roles.permissions_for(component, backends)
        missing = await accounts.missing_for(self.client, other, namespace, wanted)
        cost = self._cost_short_of_failure(component, missing)
        if component == "sweeper" and (cost or not missing):
            across = roles.across_the_cluster(self._used_operators(component, missing) or [NATIVE])
            if missing_across := await accounts.missing_for(self.client, other, None, across):
                namespace, wanted, missing = None, across, missing_across
                cost = "Deleting the namespace can then hang on the finalizers of our jobs."
        subject = self.caller.user if account is None and self.caller.user else "It"
        place = f"in namespace {namespace}" if namespace else "across the cluster"
        if not missing:
            return Finding(title, "ok", f"{subject} has all that it needs {place}.")
        lacks = f"lacks {place}: {_listed(missing)}" if len(missing) < len(wanted) else f"has no permissions {place}"
        name = "-".join(("spark-lifecycle", component, *(account or ()), "extra"))
        return Finding(
            title,
            "warning" if cost else "failed",
            f"{subject} {lacks}. {cost or ''}".strip(),
            list(map(str, missing)),
            roles.granting(name, namespace, missing, [account.subject] if account else []),
        )

    def _used_operators(self, component: str, missing: Sequence[Permission]) -> list[ManifestBackend]:
        """Those that were named, and those whose applications the account may create or delete."""
        held = roles.permissions_for(component, self.operators).difference(missing)
        return [
            each
            for each in self.operators
            if each.is_vendors or Permission.on(each.resource, "create", "delete") & held
        ]

    def _cost_short_of_failure(self, component: str, missing: Sequence[Permission]) -> str | None:
        if component == "driver":
            is_minor = roles.TO_RUN_EXECUTORS.isdisjoint(missing)
            return "Most jobs still run, but Spark may log errors." if is_minor else None
        used = self._used_operators(component, missing)
        if not roles.permissions_for(component, used or [NATIVE]).isdisjoint(missing):
            return None
        users = [f"a manifest of {each.resource.group}" for each in self.operators if each not in used]
        if not roles.permissions_for(component, [NATIVE]).isdisjoint(missing):
            users.append("SparkNativeOperator")
        if not Permission.on(SECRETS, "create").isdisjoint(missing):
            users.append("a manifest with secret_env, connections or shipped code")
        return f"That is only for {', and '.join(users)}."


def _listed(permissions: Sequence[Permission]) -> str:
    by_resource = groupby(sorted(permissions), lambda each: f"{each.resource}.{each.group}".rstrip("."))
    return "; ".join(f"{', '.join(each.verb for each in some)} {resource}" for resource, some in by_resource)
