"""Reads as much of Spark SQL's tokens as it takes to find the semicolons. It follows Spark's own lexer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      (?P<hidden> [\s\ufeff]+ | -- (?: \\\n | [^\n] )*+ )   # A backslash carries a comment on to the next line.
    | (?P<comment> /\* (?!\+) )
    | /\*\+ | \*/                                           # Around a hint, which is no comment.
    | r'[^']*+' | r"[^"]*+"
    | '(?: [^'\\] | \\. )*+' | "(?: [^"\\] | \\. )*+" | `[^`]*+`
    | (?P<unclosed> ['"`] )
    | (?P<dollars> \$ [a-z]{0,30}+ \$ )
    | [^\W\d_]++ :// [\w/.?=&\#%-]++                        # A URI, whose -- or /* starts nothing.
    | \w++ | .
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*(?!\+)|\*/")


class Token(NamedTuple):
    start: int
    text: str


class NeverClosed(ValueError):
    def __init__(self, start: int) -> None:
        self.start = start


def tokens_of(text: str) -> Iterator[Token]:
    """Leaves out spaces and comments. Every line must end with a line feed alone."""
    position = 0
    while match := _TOKEN.match(text, position):
        position = match.end()
        if match["unclosed"]:
            raise NeverClosed(match.start())
        if match["comment"]:
            position = _end_of_comment(text, match.start())
        elif not match["hidden"]:
            # In an older Spark these quote nothing, so one that stands alone is only text.
            if (tag := match["dollars"]) and (closing := text.find(tag, position)) >= 0:
                position = closing + len(tag)
            yield Token(match.start(), text[match.start() : position])


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    raise NeverClosed(start)
