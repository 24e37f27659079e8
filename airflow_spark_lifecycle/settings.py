"""The `[spark_lifecycle]` section of Airflow's configuration."""

import asyncio
from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from airflow_spark_lifecycle.compat import conf
from airflow_spark_lifecycle.provider_info import OPTIONS, SECTION

_Value = TypeVar("_Value")


def _once_per_loop(read: Callable[[str], _Value]) -> Callable[[str], _Value]:
    # Each of Airflow's lookups takes a tenth of the time that a trigger needs to start.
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
