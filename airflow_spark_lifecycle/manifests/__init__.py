"""Turn a manifest, as someone wrote it, into a SparkApplication that the API server accepts."""

from airflow_spark_lifecycle.manifests.loader import LoadedManifest, load_manifest
from airflow_spark_lifecycle.parsing.files import looks_like_path

__all__ = ["LoadedManifest", "load_manifest", "looks_like_path"]
