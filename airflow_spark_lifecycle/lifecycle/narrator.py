"""Says each thing that happens, once."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_spark_lifecycle.lifecycle.journal import Journal
from airflow_spark_lifecycle.model.driver import Driver
from airflow_spark_lifecycle.model.redaction import redact
from airflow_spark_lifecycle.model.selection import why_passed_over
from airflow_spark_lifecycle.model.situation import Situation


class Narrator:
    __slots__ = ("_journal", "_said")

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._said: dict[str, str] = {}

    def tell(self, situation: Situation) -> None:
        secrets = situation.last_application.secrets if situation.last_application else ()
        for subject, text in _news(situation):
            if self._said.get(subject) != text:
                self._said[subject] = text
                self._journal.note(redact(text, secrets))


def _news(situation: Situation) -> Iterator[tuple[str, str]]:
    for attempt in situation.attempts:
        if attempt.pod_uid in situation.recorded or situation.direct or situation.driver_of(attempt):
            yield attempt.pod_uid, f"Driver {attempt.pod} ended: {attempt.ending.state}. {attempt.ending.message}"
    application = situation.application
    # An application that is its own driver has nothing more to say.
    if application and application.progress.state and not situation.is_own_driver:
        progress = application.progress
        detail = f": {progress.message}" if progress.message else "."
        yield "application", f"Application {situation.target.name} is {progress.state}{detail}"
    if (followed := situation.followed) is not None:
        yield followed.uid, f"Driver {followed.name} {_doing(followed)}."
        for other in situation.drivers:
            if other is not followed:
                yield f"not {other.uid}", f"Not following driver {other.name}: {why_passed_over(other, followed)}."


def _doing(driver: Driver) -> str:
    if driver.deleting:
        return "is being deleted"
    if driver.running:
        return f"is running on {driver.node}" if driver.node else "is running"
    return f"is waiting ({driver.waiting})" if driver.waiting else "is starting"
