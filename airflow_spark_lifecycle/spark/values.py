"""Checks and escapes text for a pod's arguments, variables and labels. Errors never quote a value."""

import re
from collections.abc import Mapping, Sequence

from airflow_spark_lifecycle.errors import ManifestError

# Linux's MAX_ARG_STRLEN. Past it the container fails to start, with a message that names nothing.
_MAX_EXEC_STRING_BYTES = 128 * 1024
_ENV_NAME = re.compile(r"[-._a-zA-Z][-._a-zA-Z0-9]{0,199}")
_LABEL_VALUE = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_LABEL_VALUE}", re.ASCII)
Scalar = str | int | float | bool
CommaList = str | Sequence[str] | None


def as_text(setting: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise ManifestError(f"{setting} must be a string, a number or a boolean, not {type(value).__name__}.")
    text = str(value)
    if re.search("[\ud800-\udfff]", text):
        raise ManifestError(f"{setting} is not valid Unicode: it holds a lone surrogate.")
    return text


def as_text_map(setting: str, values: object) -> dict[str, str]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise ManifestError(f"{setting} must be a dict, not {type(values).__name__}.")
    return {as_text(f"A key of {setting}", key): as_text(f"{setting}[{key!r}]", value) for key, value in values.items()}


def literal(text: str) -> str:
    """Keep Kubernetes from expanding `$(VAR)` and `$$` in an argument or an environment variable."""
    return text.replace("$", "$$")


def check_argument(setting: str, text: str) -> None:
    if "\r" in text:
        raise ManifestError(
            f"{setting} has to go on the driver's command line, from which Spark's launcher would delete its "
            "carriage return. Remove that, or pass the value in an environment variable."
        )
    check_exec_string(setting, text)


def check_env(setting: str, name: str, value: str) -> None:
    if not _ENV_NAME.fullmatch(name):
        raise ManifestError(
            f"{setting}: a variable's name takes letters, digits, '_', '-' and '.', and no digit first."
        )
    check_exec_string(setting, f"{name}={value}")


def check_label(setting: str, key: str, value: str) -> None:
    check_metadata_key(setting, key)
    if value and not re.fullmatch(_LABEL_VALUE, value, re.ASCII):
        raise ManifestError(
            f"{setting}: a label's value takes at most 63 letters, digits, '-', '_' and '.', "
            "with a letter or a digit at each end."
        )


def check_metadata_key(setting: str, key: str) -> None:
    if not _LABEL_KEY.fullmatch(key):
        raise ManifestError(f"{setting}: {key!r} is not a valid key for a label or an annotation.")


def check_exec_string(setting: str, text: str) -> None:
    if "\0" in text:
        raise ManifestError(f"{setting} holds a NUL character, which can't be handed to a process.")
    if len(text.encode()) >= _MAX_EXEC_STRING_BYTES:
        raise ManifestError(f"{setting} is over the 128 KiB that Linux allows one argument or variable. Ship a file.")
