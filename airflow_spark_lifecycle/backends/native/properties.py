"""The Java properties format, as Spark reads it."""

import re
from collections.abc import Iterator, Mapping

from airflow_spark_lifecycle.errors import ManifestError

# Spark strips these from both ends of a value that it reads from a file, escaped or not.
_TRIMMED = "".join(chr(code) for code in range(ord(" ") + 1) if chr(code) not in "\r\n")
_BLANKS = " \t\f"
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_ENTRY = re.compile(r"((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)", re.DOTALL)


def survives_a_file(value: str) -> bool:
    return value == value.strip(_TRIMMED)


def dump(conf: Mapping[str, str]) -> str:
    """Write plain ASCII, so that no reader's choice of encoding matters."""
    return "".join(f"{_escape_key(key)}={_escape(conf[key])}\n" for key in sorted(conf))


def load(text: str) -> dict[str, str]:
    conf = {}
    for number, line in _logical_lines(text.removeprefix("\ufeff")):
        entry = _ENTRY.fullmatch(line)
        assert entry  # Every part of the pattern is optional.
        try:
            conf[_unescape(entry[1])] = _unescape(entry[2]).strip(_TRIMMED)
        except ValueError:
            raise ManifestError(f"Line {number} of the properties file has a malformed \\u escape.") from None
    return conf


def _escape_key(key: str) -> str:
    return re.sub(r"[ =:#!]", r"\\\g<0>", _escape(key))


def _escape(text: str) -> str:
    return re.sub(r"[^ -~]", _code_units, text.replace("\\", "\\\\"))


def _code_units(character: re.Match[str]) -> str:
    return "".join(f"\\u{unit}" for unit in character[0].encode("utf-16-be").hex(" ", 2).split())


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    pending = ""
    for number, raw in enumerate([*re.split(r"\r\n|\r|\n", text), ""], start=1):
        line = raw.lstrip(_BLANKS)
        if not pending and line[:1] in ("", "#", "!"):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            pending += line[:-1]
        else:
            yield number, pending + line
            pending = ""


def _unescape(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        if escape[1] == "u":
            raise ValueError("four hexadecimal digits must follow")
        return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPES.get(escape[1], escape[1])

    code_units = re.sub(r"\\(u[0-9a-fA-F]{4}|.)", character, text, flags=re.DOTALL)
    return code_units.encode("utf-16", "surrogatepass").decode("utf-16")
