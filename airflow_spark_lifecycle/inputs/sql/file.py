"""Finds a SQL file, decodes it and renders it, as is done for a manifest's file."""

from collections.abc import Callable, Sequence
from pathlib import Path

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.sql import SqlJob, sql_files
from airflow_spark_lifecycle.inputs.worker_files import path_of
from airflow_spark_lifecycle.parsing.files import find_file, read_file
from airflow_spark_lifecycle.parsing.limits import TOO_LARGE


def read_sql_job(reference: str, search_path: Sequence[Path], render: Callable[[str], str]) -> SqlJob:
    try:
        path = find_file(path_of(reference, Path()), search_path)
        assert path is not None  # Only a string can be inline text.
        written, text = read_file(path, None), read_file(path, render)
    except ManifestError as error:
        problem = str(error).replace(TOO_LARGE, "the file is over the limit of 1 MiB; split it among several tasks")
        raise ManifestError(f"{reference}: {problem}.") from None
    has_same_lines = written.rstrip().count("\n") == text.rstrip().count("\n")
    return sql_files(path.name if has_same_lines else f"the rendered {path.name}", text)
