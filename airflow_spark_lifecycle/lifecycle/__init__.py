"""The six steps of one Spark application's life, for every backend. `docs/architecture.md` says which file has each.

Every step decides from the cluster's present state, so it can be killed between any two requests and run again.
Nothing here imports Airflow, or any feature.
"""
