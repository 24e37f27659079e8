"""Seeded histories: the real task, trigger and sweeper against a model cluster and Airflow, on a virtual clock."""
