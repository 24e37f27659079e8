import pytest

from tests.scenarios.jobs import native
from tests.support.world import World


@pytest.fixture
def world(tier):
    if tier.node is None:
        pytest.skip("EXECUTORS NEED A REAL NODE: run with --tier node")
    world = World(tier, native)
    yield world
    for task in world.tasks:
        print(task.log)
    world.close()
