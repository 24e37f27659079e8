"""Every breach of a guarantee that the checks accept. Each is a case of one exception in docs/guarantees.md.

A check that finds a guarantee broken says, of each excuse that could apply, how many seconds lie between the event that
causes it and the breach. It applies only within its window.
"""

# ruff: noqa: PIE796

from enum import Enum, IntEnum


class Listed(IntEnum):
    """The exceptions, by their numbers on that page."""

    LOST_NODE = 1
    FORCE_DELETE = 2
    DELETED_EVIDENCE = 3
    UNASKED_DRIVER = 4
    OUTAGE = 5
    NO_TRY_LEFT = 6
    MISINFORMED_TRY = 7
    NO_SWEEPER = 8
    SHARED_IDENTITY = 9
    LATE_SENSOR = 10


class Excuse(Enum):
    NODE_LOST_BEFORE_EXIT_REPORTED = Listed.LOST_NODE, 5

    FORCE_DELETED = Listed.FORCE_DELETE, 35
    FORCE_DELETED_ON_LOST_NODE = Listed.FORCE_DELETE, 1200

    DELETED_BEFORE_EXIT_REPORTED = Listed.DELETED_EVIDENCE, 10
    KILLING_EVENT_LOST = Listed.DELETED_EVIDENCE, 35
    DRIVER_NOT_HELD = Listed.DELETED_EVIDENCE, 900
    APPLICATION_NOT_HELD = Listed.DELETED_EVIDENCE, 900
    NAMESPACE_DELETED = Listed.DELETED_EVIDENCE, 900

    OPERATOR_STARTED_SECOND_DRIVER = Listed.UNASKED_DRIVER, 60
    DISMISSED_AS_IT_ENDED = Listed.UNASKED_DRIVER, 5
    RESUMED_AFTER_SUCCESS = Listed.UNASKED_DRIVER, 120
    BORN_AFTER_DELETION = Listed.UNASKED_DRIVER, 150
    RELEASED_WHILE_SUBMITTING = Listed.UNASKED_DRIVER, 150

    NOBODY_RUNS = Listed.OUTAGE, 60
    API_TROUBLE = Listed.OUTAGE, 60
    WRITES_BLOCKED = Listed.OUTAGE, 330
    OUTAGE_AT_TIME_LIMIT = Listed.OUTAGE, 35
    OUTAGE_OUTLASTS_SUBMISSION = Listed.OUTAGE, 120
    STOP_NOT_RECORDED = Listed.OUTAGE, 180

    # These excuse the end of a task's last try. That of any other needs one of them as its cause.
    WORKER_LOST = Listed.NO_TRY_LEFT, 30
    WORKER_TOLD_TO_END = Listed.NO_TRY_LEFT, 30
    AIRFLOW_UNREACHABLE = Listed.NO_TRY_LEFT, 120
    MANIFEST_UNREADABLE = Listed.NO_TRY_LEFT, 120

    SUBMITTED_AFTER_TRY_ENDED = Listed.MISINFORMED_TRY, 150
    OVERWRITTEN_AFTER_TRY_ENDED = Listed.MISINFORMED_TRY, 0
    CLEAR_LOOKS_LIKE_RETRY = Listed.MISINFORMED_TRY, 0

    REMOVED_BY_ANOTHER_TASK = Listed.LATE_SENSOR, 900

    def __new__(cls, exception, window):
        """Numbers them, since two with the same arguments would otherwise be one."""
        excuse = object.__new__(cls)
        excuse._value_, excuse.exception, excuse.window = len(cls.__members__), exception, window
        return excuse

    def __str__(self):
        return f"{self.name.lower().replace('_', ' ')} (exception {self.exception}, within {self.window} s)"


def first_in_time(excuses):
    """`excuses` gives each one's seconds from its cause, or None if it has none."""
    return next((name for name, age in excuses.items() if is_within(age, name.window)), None)


def is_within(age, seconds):
    return age is not None and age <= seconds


def between(first, second):
    """Seconds, or None unless both have happened, in this order."""
    return None if first is None or second is None or second < first else second - first


def apart(one, other):
    """Seconds, in either order."""
    return None if one is None or other is None else abs(one - other)


def least(ages):
    return min((age for age in ages if age is not None), default=None)


def merged(*excuses):
    names = dict.fromkeys(name for each in excuses for name in each)
    return {name: least(each.get(name) for each in excuses) for name in names}
