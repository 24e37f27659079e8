"""Stand-ins for the Spark operators. Each runs as `python -m MODULE --kubeconfig FILE`."""
