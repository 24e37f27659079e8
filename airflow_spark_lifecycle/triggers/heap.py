"""Keeps Python's full garbage collections short enough for an event loop."""

import functools
import gc

from airflow_spark_lifecycle import settings


@functools.cache
def freeze_once() -> None:
    """Walking Airflow's own modules takes a collection 0.15 s, of the 0.2 s at which a triggerer counts as blocked."""
    if settings.flag("freeze_triggerer_heap"):
        gc.freeze()
