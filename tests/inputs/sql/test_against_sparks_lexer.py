"""Any text is split where Spark's own lexer has a semicolon."""

import itertools
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.sql.statements import split_statements
from airflow_spark_lifecycle.sandbox import tools
from airflow_spark_lifecycle.sandbox.node import spark_image

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sparks-lexer")]

# No dollars and no BEGIN: the first depend on Spark's version, and the second is the parser's business.
PIECES = [
    *";;;''\"`\\/*+- \n",
    "--",
    "/*",
    "*/",
    "/*+",
    "\\\n",
    "''",
    "r",
    "R'",
    "x",
    "1",
    "é",
    "🙂",
    "file://",
    "s3a://",
]


@pytest.fixture(scope="module")
def sparks_statements():
    jars = spark_image.home() / "jars" / "*"
    command = [tools.pinned_java_home() / "bin" / "java", "-cp", jars, Path(__file__).with_name("Semicolons.java")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as java:

        def ask(text):
            print(text.encode().hex(), file=java.stdin, flush=True)
            answer = java.stdout.readline()
            assert answer, "Java has exited."
            if answer.startswith("never closed"):
                return None
            offsets = [*map(int, answer.split())]
            return [text[start:end].rstrip() for start, end in itertools.zip_longest(offsets[::2], offsets[1::2])]

        yield ask


@settings(max_examples=3000)
@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join))
def test_it_is_split_as_spark_splits_it(sparks_statements, text):
    try:
        ours = [each.text for each in split_statements("a.sql", f"{text}\n;USE a")]
    except ManifestError as error:
        ours = None if "never closed" in str(error) else []

    assert ours == sparks_statements(f"{text}\n;USE a")
