"""A small async Kubernetes client on plain dicts. It knows nothing of Spark or Airflow."""
