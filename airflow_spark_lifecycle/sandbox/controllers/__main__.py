"""Runs stand-ins for the Spark operators whose CRDs the cluster has."""

import asyncio
import logging
from collections.abc import Sequence

from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import Resource
from airflow_spark_lifecycle.sandbox import stand_in
from airflow_spark_lifecycle.sandbox.controllers.apache import ApacheController
from airflow_spark_lifecycle.sandbox.controllers.kubeflow import KubeflowController
from airflow_spark_lifecycle.sandbox.controllers.loop import Controller
from airflow_spark_lifecycle.sandbox.controllers.stackable import StackableController
from airflow_spark_lifecycle.sandbox.programs import READY_LINE

log = logging.getLogger(__name__)

_CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition")
_CONTROLLERS: dict[str, type[Controller]] = {
    "kubeflow": KubeflowController,
    "apache": ApacheController,
    "stackable": StackableController,
}


async def _run(client: Client, names: Sequence[str]) -> None:
    async with asyncio.TaskGroup() as group:
        for name in names:
            controller = _CONTROLLERS[name](client)
            if await client.get(_CRDS, None, f"{controller.resource.plural}.{controller.resource.group}") is None:
                log.warning("Not standing in for %s: the cluster doesn't have its CRD", name)
            else:
                await controller.start(group)
        log.info(READY_LINE)
        await asyncio.Event().wait()


if __name__ == "__main__":
    parser = stand_in.argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=_CONTROLLERS, default=list(_CONTROLLERS))
    options = parser.parse_args()
    stand_in.serve(options.kubeconfig, lambda client: _run(client, options.only))
