import pytest

from airflow_spark_lifecycle.sandbox.stand_in import client_for
from tests.sandbox.harness import Space
from tests.support.sandbox import new_namespace
from tests.support.worlds import world_of  # noqa: F401


@pytest.fixture
async def space(stand_ins):
    client = client_for(str(stand_ins.kubeconfig))
    yield Space(client, new_namespace(stand_ins))
    await client.close()
