"""Waiting for a condition."""

import asyncio
import inspect
import time

# Only there to turn a hang into a message before pytest's own timeout, so a starved machine must never reach it.
PATIENCE_SECONDS = 240


def eventually(read, holds=bool):
    for pause in _pauses():
        if holds(seen := read()):
            return seen
        time.sleep(pause)
    raise AssertionError(f"still {seen!r:.4000}")


async def until(read, holds=bool):
    """`eventually` on an event loop. `read` may be async."""
    for pause in _pauses():
        seen = read()
        if inspect.isawaitable(seen):
            seen = await seen
        if holds(seen):
            return seen
        await asyncio.sleep(pause)
    raise AssertionError(f"still {seen!r:.4000}")


def _pauses():
    """They grow, so that a long wait leaves the processor to whatever it waits for."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < PATIENCE_SECONDS:
        yield min(0.01 + waited / 10, 0.25)
