"""The `spark-lifecycle` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from airflow_spark_lifecycle import __version__
from airflow_spark_lifecycle.cli import commands, sandbox

_INTERRUPTED, _BROKEN_PIPE = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="spark-lifecycle", description="Tools for Spark applications run by Airflow.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (commands, sandbox):
        module.add_commands(subparsers)
    parsed = parser.parse_args(arguments)
    try:
        exit_code: int = parsed.run(parsed)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Or Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return exit_code
