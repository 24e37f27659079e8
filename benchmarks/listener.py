"""What `spark_metrics` costs a job: real Spark, through the operator, with and without it in turn."""

import math
import statistics
import time
from pathlib import Path

from benchmarks.common import load, require, say
from benchmarks.contenders.pipe import contender
from tests.support.sandbox import new_namespace, sandbox

_JOB = Path(__file__).with_name("many_tasks.py")
_STAGES = 4
_LEAST_PAIRS = 2
# Student's t for a two-sided 95% interval, by degrees of freedom.
_T = {1: 12.71, 2: 4.31, 3: 3.19, 4: 2.78, 5: 2.58, 6: 2.45, 7: 2.37, 9: 2.27, 11: 2.21, 14: 2.15, 19: 2.10}


async def measure(sizes):
    say("Running one Spark job with and without spark_metrics, in turn.")
    pairs = []
    with sandbox(controllers=()) as running:
        async with contender("worker", running) as worker:
            namespace, ends_at = new_namespace(running), time.monotonic() + sizes.listener_seconds
            # This one warms up the worker and the file cache.
            await _run(worker, namespace, "warm-up", _STAGES, spark_metrics=True)
            longest = 0
            while len(pairs) < _LEAST_PAIRS or time.monotonic() + longest < ends_at:
                # Each goes first in turn, so that a drift of the machine cancels out.
                order = (False, True) if len(pairs) % 2 else (True, False)
                runs = {on: await _run(worker, namespace, f"{len(pairs)}-{on}", sizes.tasks, on) for on in order}
                pairs.append({"with": runs[True], "without": runs[False]})
                longest = max(longest, sum(run["seconds"] for run in runs.values()))
                say(f"With it {runs[True]['seconds']:.2f} s, and without {runs[False]['seconds']:.2f} s.")
    return {
        "tasks": sizes.tasks,
        "pairs": pairs,
        "time": _added(pairs, "seconds", of="seconds"),
        "cpu": _added(pairs, "cpu_seconds", of="cpu_seconds"),
        "measuring": _added(pairs, "measuring_seconds", of="cpu_seconds"),
        "load": load(),
    }


async def _run(worker, namespace, run_id, tasks, spark_metrics):
    run = await worker.call(
        "run_native",
        run_id=run_id,
        namespace=namespace,
        application=str(_JOB),
        application_args=[_STAGES, tasks // _STAGES],
        image="spark:4.0.0",
        # Logging every task would cost far more than the listener does, and hide it.
        conf={"spark.log.level": "WARN", "spark.ui.enabled": False},
        spark_metrics=spark_metrics,
    )
    job, seen = run["result"], (run["report"].get("spark_metrics") or {}).get("tasks")
    require(seen == (tasks if spark_metrics else None), f"The listener counted {seen} of {tasks} tasks.")
    return {**job, "seconds": run["seconds"], "measuring_seconds": sum(job["threads"].values()) + job["children"]}


def _added(pairs, key, *, of):
    """The mean of the pairs' differences as a share of the plain job's figure, and its 95% confidence interval."""
    whole = statistics.mean(pair["without"][of] for pair in pairs)
    shares = [(pair["with"][key] - pair["without"][key]) / whole for pair in pairs]
    t = _T[max(degrees for degrees in _T if degrees < len(shares))]
    margin = t * statistics.stdev(shares) / math.sqrt(len(shares))
    return {"share": statistics.mean(shares), "margin": margin, "of_seconds": whole}
