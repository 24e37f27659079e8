"""Splits Spark SQL at its semicolons. Whether a statement is valid is for Spark to say."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.sql.lexer import NeverClosed, tokens_of

MAX_SQL_BYTES = 900_000
"""What fits into a Secret, with room for the program that runs it."""
_BEFORE_A_BLOCK = (";", ":", "ATOMIC", "BEGIN", "DO", "ELSE", "LOOP", "REPEAT", "THEN")
_OTHER_ENDS = ("CASE", "FOR", "IF", "LOOP", "REPEAT", "WHILE")


class Statement(NamedTuple):
    line: int
    """Where its first word is."""
    text: str


def split_statements(name: str, sql_text: str) -> list[Statement]:
    if len(sql_text) > MAX_SQL_BYTES or len(sql_text.encode(errors="replace")) > MAX_SQL_BYTES:
        raise ManifestError(f"{name} is over {MAX_SQL_BYTES:,} bytes. Split it among several tasks.")
    text = re.sub(r"\r\n?", "\n", sql_text)
    statements, line, counted = [], 1, 0
    for start, end in _spans(name, text):
        line, counted = line + text.count("\n", counted, start), start
        statements.append(Statement(line, text[start:end].rstrip()))
    if not statements:
        raise ManifestError(f"{name} holds no SQL statement.")
    return statements


def _spans(name: str, text: str) -> Iterator[tuple[int, int]]:
    try:
        tokens = list(tokens_of(text))
    except NeverClosed as error:
        line = text.count("\n", 0, error.start) + 1
        raise ManifestError(
            f"{name} can't be split into statements from line {line} on: a quote or a /* comment is never closed. "
            "In SET, put a value with such characters between backticks."
        ) from None
    words, first = [*(token.text.upper() for token in tokens), ";", ";"], 0
    while first < len(tokens):
        end = words.index(";", _end_of_script(words, first))
        if end > first:
            yield tokens[first].start, tokens[end].start if end < len(tokens) else len(text)
        first = end + 1


def _end_of_script(words: Sequence[str], first: int) -> int:
    """Where the BEGIN ... END that starts at `first` ends, or `first` if there is none. It has semicolons inside."""
    begin = first + 2 if words[first] != ";" and words[first + 1] == ":" else first
    if words[begin] != "BEGIN":
        return first
    depth, opened_at, is_handler = 1, begin, False
    # BEGIN and END can be names too, and END also ends a CASE.
    for index in range(begin + 1, len(words) - 2):
        before, word, after = words[index - 1 : index + 2]
        is_handler = word == "HANDLER" or (is_handler and word != ";")
        if word == "BEGIN" and (is_handler or before in _BEFORE_A_BLOCK) and after not in ("ELSE", "WHEN"):
            depth, opened_at = depth + 1, index
        elif word == "END" and (before in (";", "ATOMIC") or opened_at == index - 1) and after not in _OTHER_ENDS:
            depth -= 1
            if depth == 0:
                return index
    return len(words) - 2
