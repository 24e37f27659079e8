import gc

import pytest

from airflow_spark_lifecycle.triggers import heap


@pytest.mark.parametrize("enabled", [True, False])
async def test_only_the_first_trigger_freezes_the_heap(stage, triggerer, monkeypatch, enabled):
    monkeypatch.setenv("AIRFLOW__SPARK_LIFECYCLE__FREEZE_TRIGGERER_HEAP", str(enabled))
    heap.freeze_once.cache_clear()
    gc.unfreeze()

    await triggerer.waiting(await stage.start("first"))
    assert bool(gc.get_freeze_count()) is enabled

    gc.unfreeze()
    await triggerer.waiting(await stage.start("second"))
    assert not gc.get_freeze_count()
