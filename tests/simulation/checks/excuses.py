"""Every limit of a guarantee that the checks accept.

A check that finds a guarantee broken says, of each excuse that could apply, how many seconds lie between the event that
causes it and the breach. It applies only within its window. Its phrase is how docs/guarantees.md states the limit.
"""

from enum import Enum, unique


@unique
class Excuse(Enum):
    # Evidence that is lost.
    STOP_LEFT_NO_EVIDENCE = 35, "the job was not watched when it was stopped, and its `Killing` event is missing"
    DELETED_BEFORE_EXIT_REPORTED = 10, "deleted in the seconds before the kubelet reports its exit"
    NODE_LOST_BEFORE_EXIT_REPORTED = 5, "whose node is lost before the kubelet reports its exit"
    DRIVER_NOT_HELD = 900, "A driver that we don't hold is deleted before its exit has been recorded"
    APPLICATION_NOT_HELD = 900, "someone deletes an application that we don't hold"
    NAMESPACE_DELETED = 900, "the namespace is deleted, and the sweeper releases the application"
    REMOVED_BY_ANOTHER_TASK = (
        900,
        "another task or the sweeper removes the application before the sensor has read its result",
    )
    SENSOR_RUNS_AGAIN = 900, "A sensor is retried or cleared after it has deleted the application"
    STOP_NOT_RECORDED = 180, "the reason for the stop can't be written on the application"
    DISMISSED_AS_IT_ENDED = 5, "doesn't count even if it ends in that instant"

    # Tries that fail for Airflow's reasons.
    WORKER_LOST = 30, "its worker is killed or stops sending heartbeats"
    WORKER_TOLD_TO_END = 30, "its worker is told to end"
    AIRFLOW_UNREACHABLE = 120, "can't reach Airflow's API server"
    MANIFEST_UNREADABLE = 120, "can't read its manifest"
    TIME_LIMIT_FIRST = 120, "the time limit passes before the task has seen the success"
    OUTAGE_AT_TIME_LIMIT = 35, "a deadline that passes while the API server is down"
    OUTAGE_OUTLASTS_SUBMISSION = 120, "a submission gives up after 10 minutes"

    # A second run.
    NO_STATE_STORE = 30, "between the last write of its clean-up and its report to Airflow"
    NO_STATE_STORE_FOR_SIZE = 300, "a retry that finds no application of the job starts from the DAG's sizes again"
    GONE_BEFORE_NEXT_SIZE = 300, "the failed application is cleaned up before any try has chosen the next size"
    SENSOR_FINISHED_BEFORE_RETRY = 120, "a sensor in another DAG finishes and removes the job before the retry"
    CLEAR_LOOKS_LIKE_RETRY = 0, "a clear can look like a retry"
    SUBMITTED_AFTER_TRY_ENDED = 150, "submits after Airflow has given up on its try"
    RESUMED_AFTER_SUCCESS = 120, "a queue suspends and resumes a Kubeflow application"
    FORCE_DELETED = 35, "a driver that still runs is force-deleted"
    FORCE_DELETED_ON_LOST_NODE = 1200, "on a node that is cut off, for as long as that node lives"
    OPERATOR_STARTED_SECOND_DRIVER = 60, "the Spark operator starts a second driver"
    BORN_AFTER_DELETION = 150, "created after someone else has deleted its application, or more than 15 s after we have"
    RELEASED_WHILE_SUBMITTING = (
        150,
        "is recorded and released after 10 s even if Kubeflow's operator is still submitting",
    )

    # What is left to the sweeper.
    LAST_WORKER_KILLED = 40, "SIGKILL on the last try"
    MARKED_BETWEEN_WORKERS = 45, "while the task waits for a worker"
    MARKED_AS_WORKER_LEFT = 5, "between a worker's last look at the task's state and its trigger's start"
    MARKED_WITHOUT_TRIGGERER = 100, "while no triggerer runs"
    HAND_OVER_NOT_TAKEN = 120, "handed over and no sensor takes it"
    SENSOR_KILLED_AT_START = 5, "a sensor that is killed before it has read the application"
    OUTAGE_OUTLASTS_CLEAN_UP = 120, "The API server is down for longer than the clean-up lasts"
    GONE_BEFORE_SENSOR = 180, "finds only the driver of an application that we don't hold"
    NO_DEPLOYMENT_ID = 120, "only if `deployment_id` is set"

    # What is late, or not kept.
    NOBODY_RUNS = 60, "when no trigger, worker or sweeper runs"
    API_TROUBLE = 60, "while requests fail or watches lag"
    WRITES_BLOCKED = 330, "while our writes to the application keep conflicting or being undone"
    NOT_FINAL = 5, "its own state is not final by then"

    def __init__(self, window, phrase):
        self.window, self.phrase = window, phrase

    def __str__(self):
        return f"{self.name.lower().replace('_', ' ')} (within {self.window} s)"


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
