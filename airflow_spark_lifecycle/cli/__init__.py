"""The `spark-lifecycle` command."""
