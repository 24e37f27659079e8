"""Before any Spark task has run."""

import pytest


@pytest.mark.any_airflow
@pytest.mark.parametrize(("name", "job_type"), [("scheduler", "SchedulerJob"), ("triggerer-1", "TriggererJob")])
def test_the_sweeper_is_idle_and_silent(stage, name, job_type):
    airflow = stage.airflow
    [child] = airflow.until(lambda: airflow.sweepers(name))
    airflow.until(child.memory_maps, lambda maps: any("psycopg2" in each.path for each in maps))
    [job] = airflow.until(lambda: airflow.query("SELECT id FROM job WHERE job_type=%s", job_type))
    airflow.await_heartbeats(job["id"], 1)

    assert airflow.sweepers(name) == [child]
    assert not [each.path for each in child.memory_maps() if "aiohttp" in each.path or "pendulum" in each.path]
    assert child.memory_info().rss < 100 * 2**20
    assert "sweeper" not in airflow.console(name)
    assert not airflow.query("SELECT key FROM variable")
