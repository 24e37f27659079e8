"""The form that every source is first brought to: dicts, lists, strings and `Unquoted` scalars, within the limits."""

from __future__ import annotations

import datetime
import enum
import math
import numbers
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from airflow_spark_lifecycle.errors import ManifestError

MAX_SIZE = 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 50_000

TOO_LARGE = "the manifest is larger than the limit of 1 MiB"
TOO_DEEP = f"the manifest is nested deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY_VALUES = f"the manifest, with its aliases expanded, is over the limit of {MAX_VALUES:,} values"

Place = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Unquoted:
    """A number or a boolean with its spelling, kept until we know whether its field wants a string."""

    text: str
    value: bool | int | float


class Pairs(list[tuple[Any, Any]]):
    """A mapping's entries as they were written, so that a repeated key can still be seen."""

    @classmethod
    def of_model(cls, model: Any) -> Self:
        """The entries of a Kubernetes client model such as `V1EnvVar`, under their names in the API."""
        return cls((key, getattr(model, attribute)) for attribute, key in model.attribute_map.items())


def describe(place: Place) -> str:
    """Spell a place as `spec.driver.env[0].value`, and a key with dots in it as `spec.sparkConf['spark.x']`."""
    steps = (f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r:.100}]" for step in place)
    return "".join(steps).removeprefix(".") or "the top level"


def error_at(place: Place, cause: str) -> ManifestError:
    return ManifestError(f"{describe(place)}: {cause}")


def mapping_at(parent: Mapping[str, Any], place: Place) -> dict[str, Any]:
    """The mapping that `parent` holds under the last step of `place`, or an empty one."""
    value = parent.get(str(place[-1]), {})
    if not isinstance(value, dict):
        raise error_at(place, "must be a mapping")
    return value


def list_at(parent: Mapping[str, Any], place: Place) -> list[Any]:
    """The list that `parent` holds under the last step of `place`, or an empty one."""
    value = parent.get(str(place[-1]), [])
    if not isinstance(value, list):
        raise error_at(place, "must be a list")
    return value


def spelling(value: Any) -> Any:
    return value.text if isinstance(value, Unquoted) else value


def number(text: str, kind: type[int] | type[float]) -> Unquoted | str:
    """Read a number. One that JSON can't carry stays text."""
    try:
        value = kind(text)
        return Unquoted(text, value) if math.isfinite(value) else text
    except (ValueError, OverflowError):
        return text


def build_tree(data: Any) -> Any:
    """Copy `data` so that no part is shared. Null fields are left out, as the API server would do."""
    return _Copier().copy(data, ())


class _Copier:
    def __init__(self) -> None:
        self._values = 0
        self._characters = 0
        self._ancestors: set[int] = set()

    def copy(self, value: Any, place: Place) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise error_at(place[:3], TOO_MANY_VALUES)
        if value is None:
            return None
        if not isinstance(value, Mapping | list | tuple) and not hasattr(value, "attribute_map"):
            return self._scalar(value, place)
        if id(value) in self._ancestors:
            raise error_at(place, "this value contains itself")
        if len(place) >= MAX_DEPTH:
            raise error_at(place[:3], TOO_DEEP)
        self._ancestors.add(id(value))
        copied = self._collection(value, place)
        self._ancestors.remove(id(value))
        return copied

    def _collection(self, value: Any, place: Place) -> Any:
        if isinstance(value, Pairs):
            return self._mapping(value, place)
        if isinstance(value, Mapping):
            return self._mapping(Pairs(value.items()), place)
        if isinstance(value, list | tuple):
            return [self.copy(item, (*place, index)) for index, item in enumerate(value)]
        return self._mapping(Pairs.of_model(value), place)

    def _mapping(self, pairs: Pairs, place: Place) -> dict[str, Any]:
        copied = {}
        for written_key, value in pairs:
            key = spelling(self._scalar(written_key, place))
            if key in copied:
                raise error_at((*place, key), "duplicate key")
            copied[key] = self.copy(value, (*place, key))
        return {key: value for key, value in copied.items() if value is not None}

    def _scalar(self, value: Any, place: Place) -> Unquoted | str:
        scalar = _from_python(value.value if isinstance(value, enum.Enum) else value, place)
        self._characters += len(spelling(scalar))
        if self._characters > MAX_SIZE:
            raise error_at(place[:3], TOO_LARGE)
        return scalar


def _from_python(value: Any, place: Place) -> Unquoted | str:
    match value:
        case Unquoted():
            return value
        case str() | uuid.UUID():
            return str(value)
        case bool():
            return Unquoted(str(value).lower(), value)
        case numbers.Integral():
            if int(value).bit_length() > 1024:
                raise error_at(place, "this number is too large")
            return number(str(int(value)), int)
        case numbers.Real() | Decimal():
            return number(str(value), float)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case os.PathLike():
            return os.fsdecode(value)
    raise error_at(place, f"a manifest can't hold a value of type {type(value).__name__}")
