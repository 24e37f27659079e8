"""The hook: synchronous calls to read, wait for and delete Spark applications."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from airflow_spark_lifecycle import compat, settings
from airflow_spark_lifecycle.backends.registry import DEFAULT_API_VERSION, backend_for
from airflow_spark_lifecycle.compat import BaseHook
from airflow_spark_lifecycle.diagnosis.explain import explain
from airflow_spark_lifecycle.hooks import DEFAULT_CONN_ID
from airflow_spark_lifecycle.hooks.blocking import BlockingCluster
from airflow_spark_lifecycle.hooks.connection import ClusterAddress
from airflow_spark_lifecycle.hooks.job_secrets import SecretsInTask
from airflow_spark_lifecycle.kube.cluster import Cluster
from airflow_spark_lifecycle.kube.resources import PODS, Object
from airflow_spark_lifecycle.lifecycle import api
from airflow_spark_lifecycle.lifecycle.cleanup import clean_up_application
from airflow_spark_lifecycle.lifecycle.observer import only_warning
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.logs.driver_log import DriverLogs, LogOptions
from airflow_spark_lifecycle.model import names
from airflow_spark_lifecycle.model.driver import driver_key, read_driver, select_driver
from airflow_spark_lifecycle.model.job_result import read_job_result, without_secret
from airflow_spark_lifecycle.model.observed_state import belongs
from airflow_spark_lifecycle.model.outcome import Outcome
from airflow_spark_lifecycle.model.stored import storable
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef, WaitRole, WaitSpec
from airflow_spark_lifecycle.observers import Observers

_Pod = TypeVar("_Pod")


class SparkApplicationHook(BaseHook):
    """Reads, waits for and deletes Spark applications through a `kubernetes` connection.

    :param kubernetes_conn_id: the connection. A missing `kubernetes_default` means in-cluster, then `~/.kube/config`.
    :param in_cluster: use the pod's service account, whatever the connection says.
    :param config_file: use this kubeconfig.
    :param cluster_context: use this context of the kubeconfig.
    """

    def __init__(
        self,
        kubernetes_conn_id: str | None = DEFAULT_CONN_ID,
        *,
        in_cluster: bool | None = None,
        config_file: str | None = None,
        cluster_context: str | None = None,
    ) -> None:
        super().__init__()
        self._cluster = BlockingCluster(ClusterAddress(kubernetes_conn_id, in_cluster, config_file, cluster_context))

    @staticmethod
    def select_driver_pod(pods: Iterable[_Pod]) -> _Pod | None:
        """Chooses the greatest by (not terminating, succeeded, running, creation time, name), of `V1Pod`s or dicts."""
        return max(pods, key=lambda pod: driver_key(read_driver(as_object(pod))), default=None)

    def get_namespace(self) -> str:
        """Returns the connection's namespace, or `default`."""
        return self._cluster.address.namespace()

    def get_application(
        self, name: str, namespace: str | None = None, api_version: str = DEFAULT_API_VERSION
    ) -> dict[str, Any] | None:
        target, resource = self._target(name, namespace, api_version), backend_for(api_version).resource
        return self._cluster.call(lambda cluster: cluster.client.get(resource, target.namespace, name)).run()

    def get_driver_pod(
        self, name: str, namespace: str | None = None, api_version: str = DEFAULT_API_VERSION
    ) -> dict[str, Any] | None:
        """The driver pod of the current attempt, if any. Pods of an earlier application of this name are ignored."""
        target, backend = self._target(name, namespace, api_version), backend_for(api_version)

        async def find(cluster: Cluster) -> dict[str, Any] | None:
            application = await api.get_application(cluster.client, target)
            pods = await cluster.client.list(PODS, target.namespace, backend.drivers_of(name))
            found = application.target if application else target
            own = (driver for pod in pods if belongs(driver := api.as_driver(backend, pod), found, application))
            chosen = select_driver(own, application.status.attempt_id if application else None)
            return next((pod for pod in pods if chosen and pod["metadata"]["uid"] == chosen.uid), None)

        return self._cluster.call(find).run()

    def wait_for_application(
        self, name: str, namespace: str | None = None, api_version: str = DEFAULT_API_VERSION, *, get_logs: bool = False
    ) -> dict[str, Any]:
        """Return the outcome as in XCom, with `result` if the job has written one that arrives whole.

        Records how the driver ended and removes our finalizer; deletes nothing.
        """
        wait_spec, task_log = WaitSpec(self._target(name, namespace, api_version), WaitRole.RECORDER), TaskLog(self.log)
        logs = DriverLogs(LogOptions(get_logs, catch_up_seconds=settings.seconds("log_catch_up_seconds")), task_log)
        read_secrets = partial(SecretsInTask(task_log).read, wait_spec)

        async def wait(cluster: Cluster) -> Outcome:
            monitor = Observers(wait_spec, task_log, logs).monitor(cluster, wait_spec, read_secrets)
            result = await logs.read_rest(cluster.client, await monitor.wait(doubts_credentials=True), read_secrets)
            with only_warning(self, task_log):
                masked = result.with_texts(compat.masked)
                return await explain(cluster.client, masked)
            return result.outcome

        outcome = without_secret(self._cluster.call(wait).run(), compat.known_secrets().credentials)
        returned = dict(storable(outcome.to_xcom()))
        if (job_result := read_job_result(outcome)) is not None:
            if job_result.problem:
                task_log.warning(f"The outcome has no result: {job_result.problem}.")
            else:
                returned["result"] = job_result.value
        return returned

    def delete_application(
        self, name: str, namespace: str | None = None, api_version: str = DEFAULT_API_VERSION
    ) -> bool:
        """Stop it and remove it, with its pods and our finalizers. Returns whether it is all gone or going."""
        target = self._target(name, namespace, api_version)

        async def delete(cluster: Cluster) -> bool:
            application = await api.get_application(cluster.client, target)
            found = application.target if application else target
            return (await clean_up_application(cluster.client, found, TaskLog(self.log))).is_complete

        return self._cluster.call(delete).run(to_the_end=True)

    def _target(self, name: str, namespace: str | None, api_version: str) -> ApplicationRef:
        namespace = names.check_namespace(namespace or self.get_namespace())
        return ApplicationRef(api_version, namespace, names.check_application_name(name))


_FREE_FORM_MAPS = ("labels", "annotations")


def as_object(pod: Any) -> Object:
    """A `V1Pod`, its `to_dict()`, or the API's JSON, as the API's JSON."""
    converted: Object = _convert(pod if isinstance(pod, Mapping) else pod.to_dict())
    return converted


def _convert(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            _camel(key): each if key in _FREE_FORM_MAPS else _convert(each)
            for key, each in value.items()
            if each is not None
        }
    if isinstance(value, list):
        return [_convert(each) for each in value]
    return value.isoformat() if isinstance(value, datetime) else value


def _camel(key: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), key)
