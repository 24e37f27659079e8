"""Which of several drivers to follow."""

from collections.abc import Iterable

from airflow_spark_lifecycle.model.driver import Driver
from airflow_spark_lifecycle.model.stored import Time


def driver_key(driver: Driver) -> tuple[bool, bool, bool, Time, str, str]:
    """The greatest wins. The UID only makes the order total."""
    return (not driver.deleting, driver.exited_zero, driver.running, driver.created_at, driver.name, driver.uid)


def select_driver(drivers: Iterable[Driver], attempt_id: str | None = None) -> Driver | None:
    """The operator's status can lag behind its pods, so its attempt narrows the choice only if a pod has it."""
    drivers = list(drivers)
    current = [driver for driver in drivers if attempt_id is not None and driver.attempt_id == attempt_id]
    return max(current or drivers, key=driver_key, default=None)


def why_passed_over(loser: Driver, winner: Driver) -> str:
    reasons = ("it is terminating", "it has not succeeded", "it is not running", "it is older", "its name sorts first")
    for reason, lost, won in zip(reasons, driver_key(loser), driver_key(winner), strict=False):
        if lost != won:
            return reason if lost < won else "it belongs to another attempt"  # type: ignore[operator]
    return "its UID sorts first"
