"""The program of a SQL file on real Spark, in local mode, and what the task says when a statement fails."""

import json
import os
import subprocess
import sys
from decimal import Decimal

import pytest

from airflow_spark_lifecycle.diagnosis.log_scanner import LogScanner
from airflow_spark_lifecycle.inputs.sql import sql_files
from airflow_spark_lifecycle.sandbox import tools
from tests.support.builders import result_from

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sql-on-spark")]

LONG = "".join(f"{number} AS c{number},\n" for number in range(60))
FILES = {
    "in_order": r"""
        SET spark.sql.shuffle.partitions=2;
        SET greeting=hello;
        /* a; /* nested; */ comment */
        CREATE TABLE t (begin INT, `a;b` STRING) USING parquet;
        INSERT INTO t VALUES (1, 'it\'s;'), (2, 'back\\'), (3, r'raw\'), (4, '${greeting} é'), (5, NULL);
        SELECT assert_true(count(*) = 5) FROM t;
        -- Switched off: \
        DROP TABLE t;
        SHOW TABLES;
        SELECT /*+ COALESCE(1) */ CASE WHEN begin > 0 THEN `a;b` END AS text FROM t ORDER BY begin -- the; end
    """,
    "middle_query": "SELECT 1;\n\nSELECT raise_error('no rows') FROM range(1);\nCREATE TABLE never (a INT) USING csv",
    "last_query": "SELECT id, assert_true(id < 4999, 'too late') FROM range(0, 5000, 1, 5)",
    "many_rows": "SELECT * FROM range(5000)",
    "digits": """
        SET spark.sql.session.timeZone=UTC;
        SELECT CAST('12345678901234567.89' AS DECIMAL(38,2)) AS amount, 12.50 AS price,
          decode(X'EFBFBD', 'UTF-8') AS text,
          TIMESTAMP'2026-01-15 10:00:00.123456' AS at, TIMESTAMP_NTZ'2026-01-15 10:00:00.123456' AS local
    """,
    "same_name": "SELECT a.id, b.id FROM range(1) a, range(5, 6) b",
    "values": "VALUES (1, 'a')",
    "script": "SET spark.sql.scripting.enabled=true;\nBEGIN DECLARE n INT DEFAULT 2; SELECT n * 2 AS twice; END",
    "show": "SHOW DATABASES",
    "set": "SET warehouse.pin=123456",
    "insert": "CREATE TABLE v (a INT) USING parquet;\nINSERT INTO v VALUES (1)",
    "unknown_column": "SELECT 1;\n-- Totals\nSELECT\n  nothing\nFROM range(1)",
    "syntax": f"SELECT 1;\nSELECT\n{LONG}1 FROM FROM WHERE (",
    "command": "CREATE TABLE u (a INT) USING parquet;\nINSERT INTO u SELECT int(raise_error('bad row')) FROM range(1)",
}
# One JVM runs every file, each as Python would: an uncaught exception is printed, with no frame of this script.
RUN_ALL = """
import contextlib, pathlib, sys, traceback
from pyspark.sql import SparkSession

SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
SparkSession.stop = lambda self: None
for program in map(pathlib.Path, sys.argv[1:]):
    with program.with_name("log").open("w") as log, contextlib.redirect_stdout(log):
        try:
            exec(compile(program.read_bytes(), str(program), "exec"), {"__name__": "__main__"})
        except Exception as error:
            traceback.print_exception(type(error), error, error.__traceback__.tb_next, file=log)
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    root, programs = tmp_path_factory.mktemp("sql"), []
    for name, text in FILES.items():
        job, result = sql_files("daily.sql", text), root / name / "result"
        result.parent.mkdir()
        result.touch()
        programs.append(root / name / job.main)
        programs[-1].write_bytes(job.files[job.main].replace(b"/dev/termination-log", bytes(result)))
    environment = {**os.environ, "JAVA_HOME": str(tools.java_home()), "SPARK_LOCAL_IP": "127.0.0.1"}
    environment["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    subprocess.run([sys.executable, "-c", RUN_ALL, *programs], cwd=root, env=environment, check=True)
    return root


def findings(folder):
    scanner = LogScanner()
    for line in (folder / "log").read_text().splitlines():
        scanner.read(line)
    return scanner.findings(exit_code=1, secrets=())


def test_statements_run_in_order_and_the_last_query_is_the_result(ran):
    assert findings(ran / "in_order").exception is None
    rows = json.loads((ran / "in_order" / "result").read_bytes())

    assert rows == [{"text": text} for text in ("it's;", "back\\", "raw\\", "hello é", None)]


def result_of(folder):
    assert findings(folder).exception is None
    return result_from((folder / "result").read_text())


def test_rows_that_do_not_fit_are_no_result(ran):
    result = result_of(ran / "many_rows")

    assert "take 4,096 bytes or more" in result.problem
    assert not result.fails_task


def test_every_digit_arrives(ran):
    times = {"at": "2026-01-15T10:00:00.123456Z", "local": "2026-01-15T10:00:00.123456"}
    expected = {"amount": Decimal("12345678901234567.89"), "price": 12.5, "text": "\ufffd", **times}

    assert result_of(ran / "digits").value == [expected]


def test_two_columns_of_one_name_are_an_error(ran):
    result = result_of(ran / "same_name")

    assert "has the key 'id' twice" in (result.problem or "")
    assert result.fails_task


@pytest.mark.parametrize(
    ("name", "row"),
    [("values", {"col1": 1, "col2": "a"}), ("script", {"twice": 4}), ("show", {"namespace": "default"})],
)
def test_rows_that_spark_has_at_once_are_the_result(ran, name, row):
    assert result_of(ran / name).value == [row]


@pytest.mark.parametrize("name", ["set", "insert"])
def test_a_last_statement_that_asks_for_nothing_has_no_result(ran, name):
    assert findings(ran / name).exception is None
    assert (ran / name / "result").read_bytes() == b""


@pytest.mark.parametrize(
    ("name", "statement", "reason"),
    [
        ("middle_query", "line 3 of daily.sql, statement 2 of 3: SELECT raise_error( ...", "no rows"),
        ("last_query", "line 1 of daily.sql, statement 1 of 1: SELECT id, assert_true(id < 4999, ...", "too late"),
        ("unknown_column", "line 3 of daily.sql, statement 2 of 2: SELECT nothing FROM range(1)", "`nothing`"),
        ("syntax", "line 2 of daily.sql, statement 2 of 2: SELECT 0 AS c0,", "(line 63, pos"),
        ("command", "line 2 of daily.sql, statement 2 of 2: INSERT INTO u SELECT", "bad row"),
    ],
)
def test_a_failure_names_the_statement_its_line_and_the_reason(ran, name, statement, reason):
    found = findings(ran / name)

    assert statement in (found.wrapper or found.exception)
    assert reason in found.exception
    assert not found.may_be_handled
    assert (found.caller or found.place) == f"daily.sql:{statement.split()[1]}"


def test_nothing_runs_after_a_failure(ran):
    assert {path.name for path in (ran / "spark-warehouse").iterdir()} == {"t", "u", "v"}
