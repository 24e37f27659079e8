"""The `spark-lifecycle` command."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from airflow_spark_lifecycle import __version__
from airflow_spark_lifecycle.cli import sandbox


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="spark-lifecycle", description="Tools for Spark applications run by Airflow.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (sandbox,):
        module.add_commands(commands)
    parsed = parser.parse_args(arguments)
    exit_code: int = parsed.run(parsed)
    return exit_code
