"""The manual says what the code does."""

import inspect
import re
import textwrap
from pathlib import Path

import pytest

from airflow_spark_lifecycle import SparkApplicationSensor
from airflow_spark_lifecycle.model.outcome import Cause, State
from airflow_spark_lifecycle.operators.base import SubmittingOperator
from airflow_spark_lifecycle.provider_info import OPTIONS
from airflow_spark_lifecycle.tasks.waiting import WaitingTask

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "airflow_spark_lifecycle"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
SNIPPETS = [
    pytest.param(source, code, id=f"{page.name} {source}")
    for page in PAGES
    for source, code in re.findall(r"<!-- (example_dags/\S+) -->\n```\w+\n(.*?)```", page.read_text(), re.DOTALL)
]


def named_in(page):
    return set(re.findall(r"`(\w+)`", (ROOT / "docs" / page).read_text()))


def package_source():
    return "\n".join(path.read_text() for path in PACKAGE.rglob("*.py"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(("source", "code"), SNIPPETS)
def test_a_snippet_is_part_of_its_example(source, code):
    example = (ROOT / source).read_text()

    assert code in example or textwrap.indent(code, "    ") in example


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks" / "README.md"], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    def leads_somewhere(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())

    assert [link for link in links if not leads_somewhere(*link)] == []


def test_the_readme_lists_every_page():
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]

    assert [path for path in paths if f"({path})" not in PAGES[0].read_text()] == []


def test_the_messages_that_troubleshooting_quotes_are_in_the_code():
    source = package_source()
    quoted = re.findall(
        r"^[|-] `(\w[^`(]* [^`(]*)", (ROOT / "docs/guides/troubleshooting.md").read_text(), re.MULTILINE
    )

    assert quoted
    assert [message for message in quoted if message not in source] == []


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_source_paths_on_a_page_exist(page):
    paths = re.findall(r"`(\w[\w/.]*(?:/|\.(?:py|md|txt|yaml)))`", (ROOT / page).read_text())

    assert paths
    assert [path for path in paths if not ((ROOT / path).exists() or (PACKAGE / path).exists())] == []


def test_the_classes_that_contributors_are_told_of_exist():
    text = "".join((ROOT / page).read_text() for page in ("CONTRIBUTING.md", "docs/architecture.md"))
    classes = set(re.findall(r"`([A-Z][a-z]\w+)`", text))

    assert classes
    assert classes - set(re.findall(r"^class (\w+)", package_source(), re.MULTILINE)) == set()


def test_contributing_names_every_test_target_and_no_other():
    targets = set(re.findall(r"^(test[\w-]*):", (ROOT / "Makefile").read_text(), re.MULTILINE))

    assert set(re.findall(r"`make (test[\w-]*)", (ROOT / "CONTRIBUTING.md").read_text())) == targets


def test_every_state_and_cause_is_explained():
    assert {*State, *Cause} - named_in("outcomes.md") == set()


def test_every_argument_and_setting_is_explained():
    signatures = (inspect.signature(cls.__init__) for cls in (WaitingTask, SubmittingOperator, SparkApplicationSensor))
    arguments = {name for signature in signatures for name in signature.parameters} - {"self", "kwargs"}

    assert {*arguments, *OPTIONS} - named_in("reference.md") - named_in("guides/migration.md") == set()
