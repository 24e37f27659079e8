"""The sweeper that Airflow starts by itself. It has processes of its own, so that it can't harm Airflow's.

`start.py` runs in a scheduler or a triggerer, and starts `idle.py`. That loads no Airflow, and runs `sweep.py` only
while there is something to sweep.
"""
