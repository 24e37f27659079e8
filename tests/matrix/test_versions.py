"""What the package declares, what the matrix installs and what the manual says are the same."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.matrix.__main__ import untested
from tests.matrix.versions import PINNED

ROOT = Path(__file__).parents[2]
DECLARED = {
    each.name: each.specifier
    for each in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
}
OLDEST = next(iter(PINNED.values()))


@pytest.mark.parametrize("version", PINNED)
def test_the_package_accepts_the_pins(version):
    assert {name: pin for name, pin in PINNED[version].pins().items() if pin not in DECLARED[name]} == {}


def test_ci_runs_the_oldest_versions_that_the_package_accepts():
    floors = {name: f">={pin}" for name, pin in OLDEST.pins().items()}

    assert {name: str(DECLARED[name]) for name in floors} == floors
    assert f"make test-matrix VERSIONS='{OLDEST.airflow} newest'\n" in (ROOT / ".ci" / "run").read_text()


def test_only_another_airflow_provider_or_client_counts_as_untested():
    constraints = (ROOT / "constraints.txt").read_text()
    installed = "-e file:///here\napache-airflow==99.0\napache-airflow-providers-openlineage==1.0\nrich==99.0\n"

    assert untested(constraints, constraints) == []
    assert untested(installed, constraints) == ["apache-airflow 99.0"]


def test_the_manual_lists_the_versions():
    rows = re.findall(r"^\| (\d.*)", (ROOT / "docs" / "guides" / "install.md").read_text(), re.MULTILINE)

    assert [re.findall(r"\d[\d.]+", row) for row in rows] == [list(each.pins().values()) for each in PINNED.values()]
