"""`spark-lifecycle rbac`: prints all that has to be applied for Airflow to run Spark in a namespace."""

from __future__ import annotations

import argparse
import os

from airflow_spark_lifecycle.backends.registry import NATIVE, operators_with
from airflow_spark_lifecycle.cli import roles
from airflow_spark_lifecycle.cli.connection import API_GROUPS_VARIABLE
from airflow_spark_lifecycle.kube.resources import Object


def run(args: argparse.Namespace) -> int:
    backends = [*operators_with(args.api_group or [os.environ.get(API_GROUPS_VARIABLE, "")]), NATIVE]
    documents = roles.for_airflow(args.namespace, _subjects(args), backends, cluster_role=not args.no_cluster_role)
    drivers = [] if args.no_driver else roles.for_drivers(args.namespace)
    print(roles.as_yaml([*drivers, *documents]), end="")
    return 0


def _subjects(args: argparse.Namespace) -> dict[str, list[Object]]:
    named = [
        *(roles.Account(*each).subject for each in args.service_account),
        *(roles.user_or_group("User", each) for each in args.user),
        *(roles.user_or_group("Group", each) for each in args.group),
    ]
    uses_chart = args.release or args.airflow_namespace or not named
    chart = roles.chart_accounts(args.airflow_namespace or "airflow", args.release or "airflow")
    return {
        part: [*(each.subject for each in accounts if uses_chart), *map(dict, named)]
        for part, accounts in chart.items()
    }
