"""Reports an outage when it begins, when its error changes, now and then while it lasts, and when it is over."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from airflow_spark_lifecycle.kube.api_errors import Unavailable

# Load balancers cut long connections all the time, so one failure is no outage yet.
_FAILURES_IN_A_ROW = 2
_REMINDER_SECONDS, _ERRORS_BETWEEN_REMINDERS = 300, 3


class OutageReporter:
    def __init__(self, report: Callable[[Unavailable | None], None]) -> None:
        # `report` gets the latest error, or None once the API server answers again.
        self._report = report
        self._failures, self._remind_at = 0, 0.0
        self._texts: list[str] = []
        self.reported: Unavailable | None = None

    def failed(self, error: Unavailable) -> None:
        now = asyncio.get_running_loop().time()
        self._failures += 1
        if self._failures < _FAILURES_IN_A_ROW:
            return
        if self.reported is None or now >= self._remind_at:
            self._texts, self._remind_at = [], now + _REMINDER_SECONDS
        if str(error) not in self._texts and len(self._texts) < _ERRORS_BETWEEN_REMINDERS:
            self._texts.append(str(error))
            self.reported = error
            self._report(error)

    def answered(self) -> None:
        was_reported, self.reported, self._failures = self.reported is not None, None, 0
        if was_reported:
            self._report(None)
