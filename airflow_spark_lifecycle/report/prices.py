"""The prices of the report's cost, from Airflow's configuration."""

import math
from collections.abc import Callable

from airflow_spark_lifecycle.provider_info import SECTION
from airflow_spark_lifecycle.report.measured_run import Prices
from airflow_spark_lifecycle.settings import text


def read_prices(warn: Callable[[str], None]) -> Prices | None:
    """Reads the prices. None if the settings give none, or one that is no number."""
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
