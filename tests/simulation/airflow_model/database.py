"""Airflow's database, as the scheduler's sweeper reads it."""

import asyncio
from functools import lru_cache

from airflow_spark_lifecycle.model.stored import decode, encode
from airflow_spark_lifecycle.model.task_variable import TaskVariable, variable_key


class DatabaseUnreachable(Exception):
    pass


@lru_cache(maxsize=64)
def read_variable(text):
    return decode(text, TaskVariable.from_json)


class Database:
    def __init__(self, world):
        self._world, self._airflow = world, world.airflow

    async def variables(self):
        return await self._query(lambda: list(map(read_variable, self._airflow.variables.values())))

    async def variable(self, key):
        return await self._query(lambda: read_variable(self._airflow.variables.get(key)))

    async def replace(self, variable, new):
        def write():
            airflow, key = self._airflow, variable_key(variable.task)
            if read_variable(airflow.variables.get(key)) == variable:
                airflow.delete_variable(key) if new is None else airflow.set_variable(key, encode(new.to_json()))

        await self._query(write)

    async def task_rows(self, tasks):
        return await self._query(lambda: {task: self._airflow.row_of(task) for task in tasks})

    async def report_problems(self, text):
        """No triggerer here has a sweeper to hear of them."""

    async def _query(self, answer):
        if self._world.loop.now < self._airflow.unreachable_until:
            raise DatabaseUnreachable
        result = answer()
        await asyncio.sleep(0.02)
        return result
