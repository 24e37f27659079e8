"""Asks the API server who these credentials are, and which permissions they or a service account lack."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable

from airflow_spark_lifecycle.cli.roles import Account
from airflow_spark_lifecycle.kube.api_errors import Forbidden, NoSuchResource, NotFound
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.permissions import ACCESS_REVIEWS, Permission
from airflow_spark_lifecycle.kube.resources import Resource, dig

SERVICE_ACCOUNTS = Resource("v1", "serviceaccounts", "ServiceAccount")
REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews", "SubjectAccessReview")
_OWN_IDENTITY = Resource("authentication.k8s.io/v1", "selfsubjectreviews", "SelfSubjectReview")


async def own_user(client: Client) -> str | None:
    """Who these credentials are. Kubernetes tells from 1.28 on."""
    try:
        review = await client.create(_OWN_IDENTITY, None, {})
    except (Forbidden, NoSuchResource, NotFound):
        return None
    return str(review["status"]["userInfo"]["username"])


async def may(client: Client, namespace: str | None, resource: Resource, *verbs: str) -> bool:
    """Whether these credentials may. With no namespace, across the cluster."""
    return not await missing_for(client, None, namespace, Permission.on(resource, *verbs))


async def missing_for(
    client: Client, account: Account | None, namespace: str | None, wanted: Iterable[Permission]
) -> list[Permission]:
    """The permissions that the account lacks. With no account, those that these credentials lack."""
    kind, subject = ACCESS_REVIEWS, {}
    if account is not None:
        groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account.namespace}"]
        kind, subject = REVIEWS, {"user": account.user, "groups": groups}
    wanted = sorted(wanted)
    bodies = ({"spec": {**subject, "resourceAttributes": each.attributes(namespace)}} for each in wanted)
    reviews = await asyncio.gather(*(client.create(kind, None, body) for body in bodies))
    return [each for each, review in zip(wanted, reviews, strict=True) if not dig(review, "status", "allowed")]
