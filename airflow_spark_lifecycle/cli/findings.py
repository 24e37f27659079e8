"""What `spark-lifecycle check` found, and how it is printed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

from airflow_spark_lifecycle.cli import output, roles
from airflow_spark_lifecycle.kube.resources import Object

_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "unchecked": "magenta", "failed": "red"}
_FAILED, _INCOMPLETE = 1, 3


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    """One word for the kind of check, and then what was checked."""
    status: Literal["ok", "skipped", "warning", "unchecked", "failed"]
    detail: str
    missing: list[str] = field(default_factory=list)
    mend: list[Object] = field(default_factory=list)

    @classmethod
    def skipped(cls, check: str) -> Finding:
        return cls(check, "skipped", "Left out with --skip.")


def report(findings: Sequence[Finding], *, as_json: bool) -> int:
    """Prints the findings, and returns the exit code."""
    failed, unchecked = _kinds(findings, "failed"), _kinds(findings, "unchecked")
    if as_json:
        output.print_json({"ok": not (failed or unchecked), "checks": [asdict(finding) for finding in findings]})
    else:
        rows = [(each.check, output.cell(each.status, _STYLES[each.status]), each.detail) for each in findings]
        output.print_table(("CHECK", "RESULT", "DETAIL"), rows)
        print()
        if failed:
            print(f"Failed: {', '.join(failed)}.")
        if unchecked:
            print(f"Could not check: {', '.join(unchecked)}. To do without, add: --skip {' '.join(unchecked)}")
        if not (failed or unchecked):
            print("Passed, with warnings." if _kinds(findings, "warning") else "Passed.")
        if mend := [document for finding in findings for document in finding.mend]:
            print("\n# This grants what is missing:")
            print(roles.as_yaml(mend), end="")
    return _FAILED if failed else _INCOMPLETE if unchecked else 0


def _kinds(findings: Sequence[Finding], status: str) -> list[str]:
    return list(dict.fromkeys(each.check.split()[0] for each in findings if each.status == status))
