"""Airflow's database, as the scheduler's sweeper reads it."""

import asyncio
from functools import lru_cache

from airflow_spark_lifecycle.model.stored import decode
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

    async def delete(self, variable):
        key, variables = variable_key(variable.task), self._airflow.variables
        await self._query(lambda: read_variable(variables.get(key)) == variable and self._airflow.delete_variable(key))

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
