"""Finds our Variables in Airflow's database, without loading Airflow."""

from sqlalchemy import column, func

from airflow_spark_lifecycle.model.metadata_keys import KEPT_OUTCOME_DESCRIPTION, VARIABLE_PREFIX

UNREACHABLE_KEY = "spark_lifecycle_sweeper_problem"
"""It exists while the scheduler's sweeper can't reach a namespace. A triggerer's then sweeps too."""

IS_OF_A_TASK = column("key").startswith(VARIABLE_PREFIX)
IS_ACTIVE = IS_OF_A_TASK & ~func.coalesce(column("description"), "").startswith(KEPT_OUTCOME_DESCRIPTION)
