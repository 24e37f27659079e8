"""The reconcile loop, and the faults that any controller can have: `paused` and `lag-seconds`."""

import abc
import asyncio
import logging
from typing import ClassVar

from airflow_spark_lifecycle.kube.api_errors import Conflict, NotFound
from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import PODS, Object, Ref, Request, Resource, Selector, labels_of
from airflow_spark_lifecycle.kube.watch import Scope, list_and_watch
from airflow_spark_lifecycle.sandbox.stand_in import Key, Mirror, fault_is_set, fault_number, key_of

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
_SUBMIT_SECONDS = 0.1


def half_a_submission(application: Object) -> float:
    """The driver is created halfway, so that there is time both before it exists and before anything tells of it."""
    return fault_number(application, "submit-seconds", _SUBMIT_SECONDS) / 2


class Controller(abc.ABC):
    """Reconciles an application when it or one of its pods changes, one pass at a time for each."""

    resource: ClassVar[Resource]
    application_label: ClassVar[str]
    """The pod label that holds the application's name."""
    _group: asyncio.TaskGroup

    def __init__(self, client: Client) -> None:
        self.client = client
        self._applications = Mirror(self._on_application)
        self.pods = Mirror(self._on_pod)
        self._wakers: dict[Key, asyncio.Event] = {}
        self._driver_changed_at: dict[Key, float] = {}

    @abc.abstractmethod
    async def reconcile(self, application: Object) -> float | None:
        """One pass. It may return the seconds until the next; after a `Conflict` it is run again from the start."""

    def application_edited(self, old: Object, new: Object) -> None:  # noqa: B027
        """Told of every update, before the pass that it causes."""

    def notices(self, old_pod: Object, new_pod: Object) -> bool:
        """Whether this update of a pod causes a pass."""
        return old_pod.get("status") != new_pod.get("status")

    async def start(self, group: asyncio.TaskGroup) -> None:
        """Returns once it is watching, and goes on in `group`."""
        self._group = group
        pods = Scope(PODS, None, Selector({self.application_label: None}))
        group.create_task(list_and_watch(self.client, pods, self.pods))
        await self.pods.listed.wait()
        group.create_task(list_and_watch(self.client, Scope(self.resource, None), self._applications))
        await self._applications.listed.wait()

    def pods_of(self, application: Object, role: str | None) -> list[Object]:
        """With no role, all of them."""
        namespace, name = key_of(application)
        labels = {self.application_label: name, **({"spark-role": role} if role else {})}
        wanted = Selector(labels, {"metadata.namespace": namespace})
        return [pod for pod in self.pods.objects.values() if wanted.matches(pod)]

    async def write_status(self, application: Object, status: Object) -> None:
        """Raises `Conflict` if anything about the application has changed since it was read."""
        if status != application.get("status"):
            path = self.resource.path(*key_of(application), "status")
            await self.client.request(Request("PUT", path, body={**application, "status": status}))

    async def overwrite_status(self, application: Object, status: Object) -> None:
        """Whatever else has changed since the application was read."""
        ref = Ref.to(self.resource, application)
        while status != application.get("status"):
            try:
                return await self.write_status(application, status)
            except Conflict:
                if (latest := await self.client.reread(ref)) is None:
                    return None
                application = latest
        return None

    def _on_application(self, old: Object | None, new: Object | None) -> None:
        if old and new:
            self.application_edited(old, new)
        self._wake(key_of(new or old or {}))

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if old and new and not self.notices(old, new):
            return
        pod = new or old or {}
        key = pod["metadata"]["namespace"], labels_of(pod).get(self.application_label, "")
        if key in self._applications.objects:
            if labels_of(pod).get("spark-role") == "driver":
                self._driver_changed_at[key] = asyncio.get_running_loop().time()
            self._wake(key)

    def _wake(self, key: Key) -> None:
        if key not in self._wakers:
            self._wakers[key] = asyncio.Event()
            self._group.create_task(self._attend(key))
        self._wakers[key].set()

    async def _attend(self, key: Key) -> None:
        waker = self._wakers[key]
        while key in self._applications.objects:
            waker.clear()
            seconds = await self._pass(key)
            timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, waker.set)
            await waker.wait()
            if timer:
                timer.cancel()
        del self._wakers[key]
        self._driver_changed_at.pop(key, None)

    async def _pass(self, key: Key) -> float | None:
        try:
            application = await self.client.get(self.resource, *key)
            if application is None or fault_is_set(application, "paused"):
                return None
            # A late controller sees the pod as it is by then, not as it was.
            due = self._driver_changed_at.get(key, -float("inf")) + fault_number(application, "lag-seconds")
            if (lag := due - asyncio.get_running_loop().time()) > 0:
                return lag
            return await self.reconcile(application)
        except (Conflict, NotFound):
            return 0.01
        except Exception:
            log.exception("Could not reconcile %s/%s", *key)
            return _RETRY_SECONDS
