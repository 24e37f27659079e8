"""The sweeper that Airflow starts by itself. It has processes of its own, so that it can't harm Airflow's.

`start.py` runs in a scheduler or a triggerer, and starts `idle.py`. That loads no Airflow, and runs `sweep.py` only
while there is something to sweep.
"""

UNREACHABLE_KEY = "spark_lifecycle_sweeper_problem"
"""A Variable that exists while the scheduler's sweeper can't reach a namespace. A triggerer's then sweeps too."""
