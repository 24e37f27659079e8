"""Turns an Airflow connection into a Kubernetes client."""

DEFAULT_CONN_ID = "kubernetes_default"
