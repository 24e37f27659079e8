"""What it costs to follow executors: while they only run, and while they come and go."""

import asyncio
import itertools
import time
from collections import Counter, deque

from benchmarks.common import load, say, stage_in
from benchmarks.waiting import Applications, add_executors, trial
from tests.support.executor_pods import exited, running
from tests.support.sandbox import control_plane

# One executor exits and is deleted, and another is created and runs. A deletion is an update and then a removal.
_CHANGES_PER_REPLACEMENT = 5
_EVERY_NTH_IS_LOST = 10
_WRITERS = 16


async def measure(sizes):
    with control_plane() as sandbox:
        async with stage_in(sandbox) as spare, stage_in(sandbox) as stage:
            size, warm_up = sizes.waiting[1], await spare.start("warm-up")
            say(f"Creating {size:,} running applications with {sizes.executors} executors each.")
            jobs = await stage.start_many(size)
            pods = deque(await add_executors(stage, jobs, sizes.executors))
            async with trial(sandbox, "ours", Applications(stage, size, jobs), warm_up) as each:
                await each.idle(sizes.our_window_seconds)
                numbers = itertools.count(sizes.executors)
                # The first round lets the process reach the size that it needs.
                rounds = [await _churn(each, pods, numbers, sizes) for _ in range(2)]
            return {**each.figures, "executors": sizes.executors, "churn": rounds[-1]}


async def _churn(each, pods, numbers, sizes):
    say(f"Changing executors {sizes.changes_per_second} times a second.")
    first, replaced = await each.reading(), 0

    async def replace_executors():
        nonlocal replaced
        while (elapsed := time.monotonic() - first["at"]) < sizes.our_window_seconds:
            replaced += 1
            await asyncio.sleep(replaced * _CHANGES_PER_REPLACEMENT / sizes.changes_per_second - elapsed)
            (executors, pod), number = pods.popleft(), next(numbers)
            is_lost = number % _EVERY_NTH_IS_LOST == 0
            await executors.lose(pod, exited(137, "OOMKilled") if is_lost else exited(0, "Completed"))
            pods.append((executors, await executors.add(number, running())))

    await asyncio.gather(*(replace_executors() for _ in range(_WRITERS)))
    last = await each.reading()
    elapsed = last["at"] - first["at"]
    return {
        "changes_per_second": replaced * _CHANGES_PER_REPLACEMENT / elapsed,
        "wanted_per_second": sizes.changes_per_second,
        "cores": (last["cpu"] - first["cpu"]) / elapsed,
        "memory_growth": last["memory"] - first["memory"],
        "requests": Counter(last["requests"]) - Counter(first["requests"]),
        "load": load(),
    }
