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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = [
    pytest.param(source, code, id=f"{page.name} {source}")
    for page in PAGES
    for source, code in re.findall(r"<!-- (example_dags/\S+) -->\n```\w+\n(.*?)```", page.read_text(), re.DOTALL)
]


def named_in(page):
    return set(re.findall(r"`(\w+)`", (ROOT / "docs" / page).read_text()))


@pytest.mark.parametrize(("source", "code"), SNIPPETS)
def test_a_snippet_is_part_of_its_example(source, code):
    example = (ROOT / source).read_text()

    assert code in example or textwrap.indent(code, "    ") in example


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())

    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_state_and_cause_is_explained():
    assert {*State, *Cause} - named_in("outcomes.md") == set()


def test_every_argument_and_setting_is_explained():
    signatures = (inspect.signature(cls.__init__) for cls in (WaitingTask, SubmittingOperator, SparkApplicationSensor))
    arguments = {name for signature in signatures for name in signature.parameters} - {"self", "kwargs"}

    assert {*arguments, *OPTIONS} - named_in("reference.md") - named_in("migration.md") == set()
