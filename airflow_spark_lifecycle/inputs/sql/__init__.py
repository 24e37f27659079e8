"""Turns a file of Spark SQL into a PySpark program that runs it."""

import base64
import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path, PurePath

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.sql.statements import split_statements
from airflow_spark_lifecycle.inputs.worker_files import path_of
from airflow_spark_lifecycle.parsing.files import find_file, read_file
from airflow_spark_lifecycle.parsing.limits import TOO_LARGE

_MAIN = "spark_lifecycle_sql.py"


@dataclass(frozen=True, slots=True)
class SqlJob:
    main: str
    """The name of the file to run, with no arguments."""
    files: dict[str, bytes] = field(repr=False)


def sql_files(name: str, sql_text: str) -> SqlJob:
    """Makes the program for rendered SQL. `name` is the SQL file's, for messages."""
    name = PurePath(name).name
    statements = json.dumps(split_statements(name, sql_text), ensure_ascii=False).encode(errors="surrogatepass")
    # As a literal, a file with many tabs or backslashes would outgrow its Secret.
    packed = base64.b85encode(zlib.compress(statements))
    runner = files(__name__).joinpath("runner.py").read_text(encoding="utf-8")
    # With the statements inside it, the program has no file to look for, wherever a backend mounts it.
    # They get a line of their own, because a traceback quotes the line of the call.
    program = f"{runner}\n\nSTATEMENTS = unpacked({packed!r})\nmain({name!r}, STATEMENTS)\n"
    return SqlJob(_MAIN, {_MAIN: program.encode()})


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
