"""Find a manifest's file, decode it and render it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.parsing.limits import MAX_SIZE, TOO_LARGE

_MAX_PATH_LENGTH = 4096
_EXTENSION = re.compile(r"\.((ya?ml|json)(\.\w+)?|j2|jinja2?)\Z", re.IGNORECASE)
_JINJA_EXPRESSION = re.compile(r"\{\{.*?\}\}")


def looks_like_path(text: str) -> bool:
    """Whether `text` names a manifest file, rather than being a manifest. The file need not exist."""
    text = text.strip()
    if not _could_be_path(text) or not _EXTENSION.search(text):
        return False
    return ": " not in _JINJA_EXPRESSION.sub("", text)


def find_file(source: str | os.PathLike[str], search_path: Sequence[Path]) -> Path | None:
    """The file that `source` names, or None if it is inline text."""
    name = source.strip() if isinstance(source, str) else os.fspath(source)
    if isinstance(source, str) and not _could_be_path(name):
        return None
    folders = [*search_path, Path()]
    candidates = list(dict.fromkeys(Path(folder, name).absolute() for folder in folders))
    for candidate in candidates:
        if os.path.isfile(candidate):  # Unlike Path.is_file, this never raises.
            return candidate
    if isinstance(source, str) and not looks_like_path(source):
        return None
    raise ManifestError(f"no such file; looked for {', '.join(map(str, candidates))}")


def read_file(path: Path, render: Callable[[str], str] | None) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SIZE + 1)
    except OSError as error:
        raise ManifestError(f"the file can't be read: {error.strerror}") from None
    if len(content) > MAX_SIZE:
        raise ManifestError(TOO_LARGE)
    try:
        text = re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, errors="replace").count("\n") + 1
        raise ManifestError(f"line {line}: the file is not valid {error.encoding.upper()}; save it as UTF-8") from None
    return _render(text, render) if render else text


def _could_be_path(text: str) -> bool:
    return len(text) <= _MAX_PATH_LENGTH and "\n" not in text and "\r" not in text


def _render(text: str, render: Callable[[str], str]) -> str:
    try:
        return render(text)
    except jinja2.TemplateSyntaxError as error:
        # Jinja's own message can quote the text.
        raise ManifestError(
            f"line {error.lineno}: not a valid Jinja template; "
            "braces that are meant for Spark go between {% raw %} and {% endraw %}"
        ) from None
    except jinja2.TemplateError as error:
        raise ManifestError(f"the template can't be rendered: {type(error).__name__}: {error.message}") from None
