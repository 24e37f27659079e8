"""Sweeps wherever this Airflow's tasks have jobs, and exits once they have had none for a while."""

import asyncio
import logging
import sys

from airflow_spark_lifecycle.sweeper_process.parent import follow_parent


def main(component: str, parent: str) -> None:
    follow_parent(int(parent))  # Before the imports, which take seconds.

    from airflow_spark_lifecycle import compat, settings
    from airflow_spark_lifecycle.hooks.connection import ClusterAddress, shared_cluster
    from airflow_spark_lifecycle.lifecycle.task_log import TaskLog
    from airflow_spark_lifecycle.sweeper.deployment import DeploymentSweeper
    from airflow_spark_lifecycle.sweeper_process.database import MetadataDatabase

    compat.allow_connections_from_database()
    log = logging.getLogger("airflow_spark_lifecycle.sweeper")
    log.setLevel(logging.INFO)
    sweeper = DeploymentSweeper(
        MetadataDatabase(is_scheduler=component == "scheduler"),
        lambda location: shared_cluster(ClusterAddress.of(location)),
        TaskLog(log),
        settings.seconds("retention_seconds"),
    )
    asyncio.run(sweeper.run())


if __name__ == "__main__":
    main(*sys.argv[1:])
