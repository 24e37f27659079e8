"""Turn a manifest, as someone wrote it, into a SparkApplication that the API server accepts."""
