"""Fixtures for tests outside the scenarios that run a task in the sandbox."""

import pytest

from tests.scenarios.jobs import kubeflow
from tests.support import tasks, tiers
from tests.support.world import World


@pytest.fixture
def world_of(stand_ins):
    worlds = []

    def make(jobs):
        worlds.append(World(tiers.of_sandbox(stand_ins), jobs))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()


@pytest.fixture
def world(stand_ins, monkeypatch):
    tasks.stand_in_for_airflow(monkeypatch)
    world = World(tiers.of_sandbox(stand_ins), kubeflow)
    yield world
    for task in world.tasks:
        print(f"--- {task.task_id}\n{task.log}")
    world.close()
