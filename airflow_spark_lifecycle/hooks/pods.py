"""Accepts a pod in any of the forms that Python clients give it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from airflow_spark_lifecycle.kube.resources import Object

_USERS_KEYS = ("labels", "annotations")


def as_object(pod: Any) -> Object:
    """A `V1Pod`, its `to_dict()`, or the API's JSON, as the API's JSON."""
    converted: Object = _convert(pod if isinstance(pod, Mapping) else pod.to_dict())
    return converted


def _convert(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            _camel(key): each if key in _USERS_KEYS else _convert(each)
            for key, each in value.items()
            if each is not None
        }
    if isinstance(value, list):
        return [_convert(each) for each in value]
    return value.isoformat() if isinstance(value, datetime) else value


def _camel(key: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), key)
