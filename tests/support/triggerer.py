import asyncio
import contextvars
import json
import logging
from collections import Counter, defaultdict

from airflow_spark_lifecycle.triggers.spark_application import SparkApplicationTrigger
from tests.support.tasks import TaskInstance
from tests.support.waiting import PATIENCE_SECONDS, until

# Airflow routes a line to a task's log by a context variable, whichever logger it was written to.
_task_name = contextvars.ContextVar("task_name", default=None)


class Triggerer(logging.Handler):
    """Runs real triggers on this event loop, and files each log line under the task that it would go to."""

    def __init__(self, monkeypatch):
        super().__init__()
        self._monkeypatch = monkeypatch
        self.logs = defaultdict(list)
        self.waiters = []

    def emit(self, record):
        self.logs[_task_name.get()].append(self.format(record))

    def connect(self, kubeconfig, conn_id="cluster"):
        connection = {"conn_type": "kubernetes", "extra": {"kube_config_path": str(kubeconfig)}}
        self._monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(connection))

    def start(self, staged, *, try_number=None, **options):
        """With a `try_number` it has a task instance, as in a triggerer, and so shares the log budget."""
        options = {"kubernetes_conn_id": "cluster", "get_logs": False, **staged.trigger_arguments(), **options}
        name = f"task {len(self.waiters)}"
        trigger = SparkApplicationTrigger(**options)
        if try_number is not None:
            trigger.task_instance = TaskInstance("run", staged.name, -1, try_number, 0)
        self.waiters.append(Waiter(trigger, name, self.logs[name]))
        return self.waiters[-1]

    async def waiting(self, staged, **options):
        waiter = self.start(staged, **options)
        await waiter.logged("is running")
        return waiter

    async def stop(self):
        await asyncio.gather(*(waiter.cancel() for waiter in self.waiters))


class Waiter:
    def __init__(self, trigger, name, log):
        self.trigger, self.log = trigger, log
        trigger._log = logging.getLogger("airflow_spark_lifecycle.trigger")
        self.task = asyncio.create_task(self._run(name))

    async def _run(self, name):
        _task_name.set(name)
        [event] = [event async for event in self.trigger.run()]
        return json.loads(json.dumps(event.payload))

    async def event(self):
        return await asyncio.wait_for(self.task, PATIENCE_SECONDS)

    async def status(self):
        event = await self.event()
        return event["status"] if event["status"] != "error" else event["message"]

    async def logged(self, text):
        await until(lambda: self.log, lambda log: any(text in line for line in log))

    async def cancel(self):
        self.task.cancel()
        await asyncio.wait([self.task])

    @property
    def output(self):
        """The lines inside the log's groups."""
        lines, is_inside = [], False
        for line in self.log:
            if line.startswith(("::group::", "::endgroup::")):
                is_inside = line.startswith("::group::")
            elif is_inside:
                lines.append(line)
        return lines


def open_watches(proxy):
    return Counter((each.namespace, each.resource) for each in proxy.seen(verb="watch", is_open=True, status=200))
