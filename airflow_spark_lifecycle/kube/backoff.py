"""Pauses between attempts."""

import asyncio
import random

_FIRST_SECONDS = 0.2
_LONGEST_SECONDS = 15.0


class Backoff:
    """Doubles each time, with jitter so that clients which failed together don't return together."""

    def __init__(self, longest: float = _LONGEST_SECONDS) -> None:
        self._longest = longest
        self._next = _FIRST_SECONDS

    def next_seconds(self) -> float:
        seconds = self._next * random.uniform(1, 2)
        self._next = min(self._next * 2, self._longest)
        return seconds

    async def pause(self, at_least: float = 0) -> None:
        await asyncio.sleep(max(self.next_seconds(), at_least))

    def reset(self) -> None:
        self._next = _FIRST_SECONDS
