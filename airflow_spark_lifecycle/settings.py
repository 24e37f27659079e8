"""The `[spark_lifecycle]` section of Airflow's configuration."""

import asyncio
import math
from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from airflow_spark_lifecycle.compat import conf
from airflow_spark_lifecycle.model.measured_run import Prices
from airflow_spark_lifecycle.provider_info import OPTIONS, SECTION

_Value = TypeVar("_Value")


def _once_per_loop(read: Callable[[str], _Value]) -> Callable[[str], _Value]:
    """Each of Airflow's lookups takes a tenth of the time that a trigger needs to start."""
    by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, _Value]] = WeakKeyDictionary()

    @wraps(read)
    def cached(option: str) -> _Value:
        try:
            known = by_loop.setdefault(asyncio.get_running_loop(), {})
        except RuntimeError:
            known = {}
        if option not in known:
            known[option] = read(option)
        return known[option]

    return cached


@_once_per_loop
def text(option: str) -> str:
    return str(conf.get(SECTION, option, fallback=OPTIONS[option][1]) or "")


@_once_per_loop
def seconds(option: str) -> float:
    return float(conf.getfloat(SECTION, option, fallback=float(OPTIONS[option][1])))


def flag(option: str) -> bool:
    return bool(conf.getboolean(SECTION, option, fallback=OPTIONS[option][1] == "True"))


def prices(warn: Callable[[str], None]) -> Prices | None:
    """None if the settings give none, or one that is no price."""
    found = []
    for option in ("price_per_core_hour", "price_per_gib_hour"):
        try:
            found.append(float(text(option) or 0))
        except ValueError:
            found.append(math.nan)
        if not 0 <= found[-1] < 1e12:
            warn(f"The report has no cost: [{SECTION}] {option} must be a number such as 0.04, and not negative.")
            return None
    return Prices(found[0], found[1], text("currency").strip()) if any(found) else None
