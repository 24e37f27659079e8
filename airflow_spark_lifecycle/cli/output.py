"""Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

# A pipe has no width, and `grep` wants each row on one line.
_PIPE_WIDTH = 10_000


class CommandError(Exception):
    """Says why a command can't do what was asked."""


def printable(text: str) -> str:
    """Escapes line breaks and a terminal's codes, which a run id or a server's message may hold."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def print_problem(kind: str, text: str) -> None:
    print(f"spark-lifecycle: {kind}: {printable(' '.join(text.split()))}", file=sys.stderr)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def cell(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(each if isinstance(each, Text) else cell(each) for each in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH, highlight=False)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
