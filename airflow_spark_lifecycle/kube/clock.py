"""The wall clock. Deadlines outlive a process, so they can't use the event loop's."""

import pendulum


def now() -> pendulum.DateTime:
    return pendulum.now("UTC")


def seconds_until(moment: pendulum.DateTime | None) -> float | None:
    return None if moment is None else max(0.0, moment.timestamp() - now().timestamp())
