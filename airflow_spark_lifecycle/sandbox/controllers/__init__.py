"""Stand-ins for the Spark operators. `python -m PACKAGE --kubeconfig FILE` runs them in one process."""
