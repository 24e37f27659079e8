"""Submit, monitor, finalize and sweep, for every backend. Async, with no Airflow.

Each step decides from the cluster's present state, so it can be killed between any two calls and run again.
"""
