"""Writes the rules of the Roles in deploy/, from the permissions that the package asks for."""

import re
import textwrap
from pathlib import Path

from airflow_spark_lifecycle.backends.registry import NATIVE, OPERATORS
from airflow_spark_lifecycle.cli import roles

_RULES = re.compile(r"(  name: spark-lifecycle-(\w+)\nrules:\n)(?:  .*\n)*")


def updated(text: str) -> str:
    def with_rules(match: re.Match[str]) -> str:
        heading, component = match.groups()
        permissions = roles.granted_to(component, [*OPERATORS, NATIVE])
        if component == "sweeper":
            permissions |= roles.across_the_cluster([*OPERATORS, NATIVE])
        rules = roles.as_yaml([{"rules": roles.rules_granting(permissions)}]).partition("rules:\n")[2]
        return heading + textwrap.indent(rules, "  ")

    return _RULES.sub(with_rules, text)


if __name__ == "__main__":
    for path in (Path(__file__).parents[1] / "deploy").glob("*.yaml"):
        path.write_text(updated(path.read_text()))
