"""What a job has written to its driver's termination log arrives as it was written, or not at all and with a reason."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from airflow_spark_lifecycle.masking import as_escaped
from airflow_spark_lifecycle.model.outcome import Attempt, Outcome
from airflow_spark_lifecycle.model.stored import storable

# The kubelet keeps the last 4,096 bytes, which can look like JSON although the start is missing.
_KUBELET_BYTES = 4096
# Of those it keeps the first 12 KiB divided by the pod's containers. Plain text and a bare number don't show that.
_NEVER_CUT_BYTES = 512
_SHARED = "Kubernetes cuts it shorter than 4,096 bytes in a pod with more than three containers"
_MOST_LEVELS = 32
# Airflow refuses the first two. With the third, it would build an object of a class that the job has named.
_RESERVED_KEYS = ("__classname__", "__id__", "__var")
# Airflow 3 passes an XCom on as MessagePack, and PostgreSQL hands back a float this large as an integer.
LARGEST_NUMBER = 2**63 - 1
# The program of a SQL file writes this key, in `inputs/sql/runner.py`.
_NO_RESULT = "spark_lifecycle_no_result"

_Ended = TypeVar("_Ended", Attempt, Outcome)


@dataclass(frozen=True, slots=True)
class JobResult:
    value: Any = None
    problem: str | None = None
    """Why there is no value, although the job wrote something."""
    is_left_out: bool = False
    """The job itself says that it has no result, and `problem` is its reason."""

    @property
    def fails_task(self) -> bool:
        return self.problem is not None and not self.is_left_out


class UnusableResult(Exception):
    pass


def read_job_result(outcome: Outcome, unwrap: Callable[[Any], Any] = lambda value: value) -> JobResult | None:
    """Reads the job's result, if it wrote one. `unwrap` gets the parsed JSON, and may raise `UnusableResult`."""
    if outcome.secret_in_result is not None:
        where = outcome.secret_in_result
        return JobResult(problem=f"{where} holds a connection's password, key or token, or a masked Variable")
    message = outcome.termination_message
    if not message or message.isspace():
        return None
    try:
        written = _parse(message)
        if isinstance(written, dict) and written.keys() == {_NO_RESULT}:
            return JobResult(problem=storable(str(written[_NO_RESULT])), is_left_out=True)
        return JobResult(_checked(unwrap(written), "result", 0))
    except UnusableResult as error:
        return JobResult(problem=storable(str(error)))
    except RecursionError:
        return JobResult(problem=f"it is nested more than {_MOST_LEVELS} levels deep")


def _parse(message: str) -> Any:
    # Kubernetes has put this character in place of each byte that was not UTF-8.
    size = len(message.replace("\ufffd", "?").encode(errors="replace"))
    if size >= _KUBELET_BYTES:
        raise UnusableResult("it was cut at 4,096 bytes. Write a large result to storage, and report where it is")
    # A NUL that has been through `storable` is no longer one.
    if re.search(r"\ufffd|\0|(?<!\\)\\x00", message):
        cut = f", or was cut. {_SHARED}" if size > _NEVER_CUT_BYTES else ""
        raise UnusableResult(f"it is not text in UTF-8{cut}")
    text = message.removeprefix("\ufeff")
    try:
        value = json.loads(text, object_pairs_hook=_object, parse_float=_float, parse_int=_int)
    except json.JSONDecodeError as error:
        if size > _NEVER_CUT_BYTES:
            raise UnusableResult(f"it is not JSON ({error}), or was cut. {_SHARED}") from None
        if text.lstrip().startswith(("{", "[", '"')):
            raise UnusableResult(f"it is not JSON ({error})") from None
        return text
    except ArithmeticError:
        raise UnusableResult("a number's exponent is too large") from None
    if size > _NEVER_CUT_BYTES and isinstance(value, float | Decimal):
        raise UnusableResult(f"it is a number that may have been cut. {_SHARED}")
    return value


def _object(pairs: list[tuple[Any, Any]], where: str = "an object") -> dict[Any, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise UnusableResult(f"{where} has the key {repeated[0]!r} twice. Give each key, or column, a name of its own")
    return dict(pairs)


def _float(literal: str) -> float | Decimal:
    return float(literal) if fits_float(exact := Decimal(literal)) else exact


def _int(literal: str) -> int | Decimal:
    return int(exact) if (exact := Decimal(literal)).copy_abs() <= LARGEST_NUMBER else exact


def fits_float(number: Decimal) -> bool:
    return number.copy_abs() <= LARGEST_NUMBER and Decimal(repr(float(number))) == number


def _checked(value: Any, where: str, level: int) -> Any:
    """Refuses what Airflow or its database would refuse or change."""
    if level > _MOST_LEVELS:
        raise RecursionError
    match value:
        case dict():
            if reserved := [key for key in _RESERVED_KEYS if key in value]:
                raise UnusableResult(f"{where} has the key {reserved[0]!r}, which Airflow reserves")
            # Airflow makes text of any key that a function returns.
            items = _object([(_checked(str(key), f"a key of {where}", 0), each) for key, each in value.items()], where)
            return {key: _checked(each, f"{where}[{key!r}]", level + 1) for key, each in items.items()}
        case list() | tuple() | set() | frozenset():
            return type(value)(_checked(each, f"{where}[{index}]", level + 1) for index, each in enumerate(value))
        case str() if storable(value) != value:
            raise UnusableResult(f"{where} has a NUL or half a surrogate pair, which an XCom can't hold")
        case float() | Decimal() if not (exact := Decimal(value)).is_finite():
            raise UnusableResult(f"{where} is {exact}, which an XCom can't hold. Write null instead")
        case date() | timedelta() if not _survives_as_seconds(value):
            raise UnusableResult(f"{where} is {value}, which an XCom would round. Return it as text")
    return value


def _survives_as_seconds(value: date | timedelta) -> bool:
    # Airflow stores a time as a float.
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, datetime):
            return datetime.fromtimestamp(value.timestamp(), value.tzinfo) == value
        return isinstance(value, date) or timedelta(seconds=value.total_seconds()) == value
    return False


def without_secret(ended: _Ended, credentials: Sequence[str]) -> _Ended:
    """If the termination message holds a credential, drops all of it, and says under which key."""
    if not (message := ended.termination_message) or not credentials:
        return ended
    forms = as_escaped(credentials)
    try:
        written = json.loads(
            message.removeprefix("\ufeff"), object_pairs_hook=tuple, parse_float=_Digits, parse_int=_Digits
        )
        where = next(_places_with(forms, written, "result"), None)
    except (ValueError, RecursionError):
        where = next(_places_with(forms, message, "result"), None)
    return ended if where is None else replace(ended, termination_message=None, secret_in_result=where[:200])


class _Digits(str):
    """A number as it was written. A short password's digits may be among a longer number's by chance."""


def _places_with(secrets: set[str], value: Any, where: str) -> Iterator[str]:
    # An object is a tuple of pairs here, so that a repeated key hides nothing.
    match value:
        case tuple():
            for key, each in value:
                yield from _places_with(secrets, key, f"a key of {where}")
                yield from _places_with(secrets, each, f"{where}[{key!r}]")
        case list():
            for index, each in enumerate(value):
                yield from _places_with(secrets, each, f"{where}[{index}]")
        case _Digits():
            if value in secrets:
                yield where
        case str() if any(each in value for each in secrets):
            yield where
