"""Keeps secrets out of text that the cluster or the driver hands back."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

_MASK = "***"
# Spark's own `spark.redaction.regex`, and a few more.
_SECRET_KEY = re.compile(
    r"secret|passw(or)?d|token|(access|account|api|private)[._-]?key|credential(?!s?\.?provider)", re.I
)
# These name a Secret and hold none.
_REFERENCE_KEY = re.compile(r"secret(s|name|keyrefs?|type)(\.|$)|token(file|\.enabled)", re.I)
_ASSIGNMENT = re.compile(r"(?i)((?:secret|passw(?:or)?d|token|[._-]key|accesskey|apikey)['\"]?\s?=\s?)[^\s&;,]+")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)([^/\s@]{1,500})(?=@)")
# Masking a shorter value would garble ordinary text.
_SHORTEST_SECRET = 6


def is_secret_key(key: str) -> bool:
    return bool(_SECRET_KEY.search(key)) and not _REFERENCE_KEY.search(key)


def secrets_in(spec: Any) -> tuple[str, ...]:
    """The values in a manifest that look like secrets, longest first."""
    return tuple(sorted({each for each in _walk(spec) if len(each) >= _SHORTEST_SECRET}, key=len, reverse=True))


def _walk(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        named = [(node.get("name"), node["value"])] if "value" in node else []
        for key, value in (*node.items(), *named):
            if isinstance(value, str) and isinstance(key, str) and is_secret_key(key):
                yield value
            else:
                yield from _walk(value)
    elif isinstance(node, list):
        for before, each in zip([None, *node], node, strict=False):
            if isinstance(each, str) and isinstance(before, str) and before.startswith("--") and "=" not in before:
                yield from _walk({before: each})
            else:
                yield from _walk(each)
    elif isinstance(node, str) and ("=" in node or "@" in node):
        yield from (match[0][len(match[1]) :] for match in _ASSIGNMENT.finditer(node))
        yield from (match[2] for match in _URL_PASSWORD.finditer(node))


def mask(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, _MASK)
    return text


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """For text that will be stored: also masks what only looks like a secret."""
    return _URL_PASSWORD.sub(rf"\g<1>{_MASK}", _ASSIGNMENT.sub(rf"\g<1>{_MASK}", mask(text, secrets)))
