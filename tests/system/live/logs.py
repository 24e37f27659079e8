"""Numbered lines: how a driver writes them, and what became of them in the task log's files."""

import contextlib
import json
import re
from collections import Counter
from dataclasses import dataclass

EXCEPTION = "ValueError: the last partition is empty"
TRACEBACK = ["Traceback (most recent call last):", '  File "/opt/job.py", line 7, in <module>', "    main()", EXCEPTION]

# SparkKubernetesOperator puts the container's name first.
_NUMBERED = re.compile(r"(?:\[[\w-]+\] )?line (\d{9}) ")
_GAP = re.compile(r"\[gap: ([\d,]+) lines")


def numbered(count, *, first=1, line_bytes=120):
    """A shell command."""
    return f"seq -f 'line %09.0f {'x' * (line_bytes - 16)}' {first} {first + count - 1}"


def printed(lines):
    """A shell command."""
    return "; ".join(f"echo '{line}'" for line in lines)


def files(folder):
    """Of the first try, in the order in which they take over the driver's log: each triggerer's, then the worker's."""
    triggerers = sorted(folder.glob("attempt=1.log.trigger.*"), key=lambda path: int(path.name.split(".")[-2]))
    return [*triggerers, *folder.glob("attempt=1.log")]


def records(*paths):
    for path in paths:
        with path.open() as file:
            for line in file:
                with contextlib.suppress(ValueError):  # The last line may be half written.
                    yield json.loads(line)


def events(*paths):
    return (str(record["event"]) for record in records(*paths))


def numbers(*paths):
    return [int(found[1]) for event in events(*paths) if (found := _NUMBERED.match(event))]


def exceptions(path):
    return [each["exc_value"] for record in records(path) for each in record.get("error_detail", ())]


@dataclass(frozen=True)
class Faults:
    lost: int = 0
    """Neither shown, nor counted by a gap's mark at that place."""
    doubled: int = 0
    out_of_order: int = 0
    wrong_gaps: int = 0
    """Marks that count more lines than are missing there."""
    unbalanced_groups: int = 0


def faults(paths, written):
    """`written`: how many numbered lines the driver wrote."""
    seen, marked, counts, last, gap = Counter(), set(), Counter(), 0, 0
    for event in events(*paths):
        if found := _GAP.match(event):
            gap += int(found[1].replace(",", ""))
        elif found := _NUMBERED.match(event):
            number = int(found[1])
            counts["out_of_order"] += number < last and number not in seen
            counts["wrong_gaps"] += gap > max(number - last - 1, 0)
            marked.update(range(last + 1, last + 1 + gap))
            seen[number] += 1
            last, gap = number, 0
    return Faults(
        lost=sum(number not in seen and number not in marked for number in range(1, written + 1)),
        doubled=seen.total() - len(seen),
        unbalanced_groups=sum(map(_unbalanced_groups, paths)),
        **counts,
    )


def gaps(*paths):
    return [event for event in events(*paths) if event.startswith("[gap:")]


def _unbalanced_groups(path):
    """Only ours: Airflow opens groups that it never closes."""
    is_open, unbalanced = False, 0
    for event in events(path):
        if event.startswith("::group::"):
            unbalanced += is_open
            is_open = event.startswith("::group::Log of ")
        elif event == "::endgroup::":
            is_open = False
        elif event.startswith("line "):
            unbalanced += not is_open
            is_open = True
    return unbalanced + is_open
