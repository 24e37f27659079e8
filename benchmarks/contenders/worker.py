"""One whole task: `execute` and, if it defers, the trigger and the resume, with a stand-in for Airflow around them."""

import asyncio
import copy
import time
from pkgutil import resolve_name
from types import SimpleNamespace

from airflow.sdk.exceptions import TaskDeferred

from benchmarks.contenders import meters
from benchmarks.contenders.pipe import serve

# Only one is imported, as in a DAG file, so that whatever an operator imports later counts against it.
_OPERATORS = {
    "ours": "airflow_spark_lifecycle:SparkApplicationOperator",
    "peer": "airflow.providers.cncf.kubernetes.operators.spark_kubernetes:SparkKubernetesOperator",
}


class Worker:
    def run_task(self, who, namespace, manifest):
        def operator():
            kind = resolve_name(_OPERATORS[who])
            spec = copy.deepcopy(manifest)
            return kind(task_id="job", namespace=namespace, template_spec=spec, deferrable=True, get_logs=False)

        context, first, second = _context(namespace), operator(), operator()
        started = time.monotonic()
        try:
            first.execute(context)
        except TaskDeferred as raised:
            deferral, execute_seconds = raised, time.monotonic() - started
        else:
            raise RuntimeError("The task did not defer.")
        event = asyncio.run(_event_of(deferral.trigger))
        started = time.monotonic()
        second.resume_execution(deferral.method_name, {"event": event}, context)
        return {
            "status": event["status"],
            "execute_seconds": execute_seconds,
            "resume_seconds": time.monotonic() - started,
            "requests": dict(meters.requests),
        }

    def run_native(self, run_id, **arguments):
        operator = resolve_name("airflow_spark_lifecycle:SparkNativeOperator")(task_id="job", **arguments)
        context, started = _context(run_id), time.monotonic()
        operator.execute(context)
        seconds = time.monotonic() - started
        return {"seconds": seconds, **{key: context["ti"].xcom_pull(key) for key in ("result", "report")}}


def _context(run_id):
    identity = {"dag_id": "benchmark", "task_id": "job", "run_id": run_id, "map_index": -1}
    xcoms = {}
    ti = SimpleNamespace(**identity, try_number=1, max_tries=0)
    ti.xcom_push, ti.xcom_pull = lambda key, value: xcoms.update({key: value}), lambda key, **_: xcoms.get(key)
    return {"ti": ti, "run_id": run_id, "dag": None}


async def _event_of(trigger):
    [event] = [event async for event in trigger.run()]
    return event.payload


if __name__ == "__main__":
    meters.count_requests()
    serve(Worker())
