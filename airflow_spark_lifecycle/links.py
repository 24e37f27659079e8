"""The Spark UI and history server buttons of a task. Each URL goes to XCom as soon as it is known."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from asgiref.sync import sync_to_async

from airflow_spark_lifecycle import compat, settings
from airflow_spark_lifecycle.compat import BaseOperatorLink, XCom
from airflow_spark_lifecycle.lifecycle.observer import Observer
from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
from airflow_spark_lifecycle.model.observed_state import ObservedState
from airflow_spark_lifecycle.model.wait_spec import ApplicationRef

UI_KEY = "spark_ui_url"
HISTORY_KEY = "history_server_url"

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_WEB_ADDRESS = re.compile(r"https?://[^\s/?#]\S{0,2000}", re.IGNORECASE)

_pushes: set[asyncio.Future[None]] = set()


class _StoredLink(BaseOperatorLink):
    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        if hasattr(operator, "_worker"):
            # Airflow 3 asks on the worker, where reading an XCom that isn't there would log an error.
            return str(operator._worker.links.published.get(self.xcom_key, "")) if operator._worker else ""
        return web_address(XCom.get_value(ti_key=ti_key, key=self.xcom_key))


class SparkUILink(_StoredLink):
    name = "Spark UI"
    xcom_key = UI_KEY


class SparkHistoryLink(_StoredLink):
    name = "Spark history"
    xcom_key = HISTORY_KEY


class Links(Observer):
    """Stores one task instance's URLs, as soon as a wait has seen what they need."""

    def __init__(self, push: Callable[[str, str], object], task_log: TaskLog, timeout_seconds: float = 5) -> None:
        self._push, self._task_log, self._timeout_seconds = push, task_log, timeout_seconds
        self.published: dict[str, str] = {}
        self._templates: dict[str, str] = {}
        for option in (UI_KEY, HISTORY_KEY):
            try:
                self._templates[option] = _template(option)
            except ValueError as error:
                task_log.warning(f"Ignoring [spark_lifecycle] {option}: {error}")

    @classmethod
    def of_trigger(cls, ti: Any, task_log: TaskLog) -> Links:
        def push(key: str, url: str) -> None:
            if ti is not None:  # `airflow dags test` gives its triggers none.
                compat.push_xcom_from_trigger(ti, key, url)

        # A triggerer's requests to Airflow queue behind each other, and no outcome should wait for a link.
        return cls(push, task_log, timeout_seconds=0)

    @property
    def has_ui_template(self) -> bool:
        return bool(self._templates.get(UI_KEY))

    def publish(self, target: ApplicationRef, spark_application_id: str | None = None) -> None:
        self._send(self._new_urls(target, spark_application_id, None))

    async def waiting(self, observed: ObservedState) -> None:
        if observed.application is not None:
            status, driver = observed.application.status, observed.current_driver
            spark_id = (driver.spark_application_id if driver else None) or status.spark_application_id
            await self.follow(observed.target, spark_id, status.ui_address)

    async def follow(self, target: ApplicationRef, spark_application_id: str | None, ui_address: str | None) -> None:
        """Publishes the URLs from an event loop, which Airflow's XCom calls would block."""
        if new_urls := self._new_urls(target, spark_application_id, ui_address):
            push = asyncio.ensure_future(sync_to_async(self._send)(new_urls))
            _pushes.add(push)
            push.add_done_callback(_pushes.discard)
            await asyncio.wait([push], timeout=self._timeout_seconds)

    def _new_urls(
        self, target: ApplicationRef, spark_application_id: str | None, ui_address: str | None
    ) -> dict[str, str]:
        values = {"name": target.name, "namespace": target.namespace, "spark_application_id": spark_application_id}
        urls = {key: _fill(template, values) for key, template in self._templates.items() if template}
        urls.setdefault(UI_KEY, web_address(ui_address))
        new_urls = {key: url for key, url in urls.items() if url and url != self.published.get(key)}
        self.published.update(new_urls)
        return new_urls

    def _send(self, urls: Mapping[str, str]) -> None:
        for key, url in urls.items():
            try:
                self._push(key, url)
            except Exception as error:
                self._task_log.warning(f"Could not store the link {key}: {error!r}")


def web_address(url: object) -> str:
    """The URL if it is a web address. An application's status must not get a `javascript:` URL into Airflow's UI."""
    return url if isinstance(url, str) and _WEB_ADDRESS.fullmatch(url) else ""


def _template(option: str) -> str:
    template = settings.text(option).strip()
    if template and not web_address(template):
        raise ValueError("it must be an http:// or https:// URL.")
    placeholders = set(_PLACEHOLDER.findall(template))
    if unknown := placeholders - {"name", "namespace", "spark_application_id"}:
        raise ValueError(f"{{{min(unknown)}}} is none of {{name}}, {{namespace}} and {{spark_application_id}}.")
    if template and option == HISTORY_KEY and not placeholders - {"namespace"}:
        return template.rstrip("/") + "/history/{spark_application_id}"
    return template


def _fill(template: str, values: Mapping[str, str | None]) -> str:
    """Fills in the template. Empty until every value that it needs is known."""
    if not all(values[name] for name in _PLACEHOLDER.findall(template)):
        return ""
    return _PLACEHOLDER.sub(lambda match: quote(values[match[1]] or "", safe=""), template)
