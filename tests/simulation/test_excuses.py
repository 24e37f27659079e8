import re
from pathlib import Path
from random import Random

import pytest

from tests.simulation.checks.excuses import Excuse, Listed
from tests.simulation.scenario import Scenario
from tests.simulation.world import World

_GUARANTEES = (Path(__file__).parents[2] / "docs" / "guarantees.md").read_text()


def test_the_guarantees_list_the_exceptions_that_the_excuses_belong_to():
    numbers = [int(number) for number in re.findall(r"^(\d+)\. ", _GUARANTEES, re.MULTILINE)]

    assert numbers == [each.value for each in Listed]
    assert len(numbers) <= 10
    assert {each.exception for each in Excuse} <= set(numbers)


@pytest.mark.parametrize(("seconds", "is_excused"), [(None, False), (0, True), (35, True), (35.1, False)])
def test_an_excuse_applies_only_within_its_window(seconds, is_excused):
    checks = World(0, Random(0), Scenario("native"), trace=False).checks

    checks.report("one run", "Two drivers are live.", {Excuse.FORCE_DELETED: seconds})

    assert (bool(checks.excused), bool(checks.violations)) == (is_excused, not is_excused)
