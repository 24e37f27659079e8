"""Splitting a file of Spark SQL."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.sql import sql_files
from airflow_spark_lifecycle.inputs.sql.statements import MAX_SQL_BYTES, split_statements
from tests.inputs.sql.packed import statements_in

WHOLE = [
    "SELECT 'a;b', \"c;d\"",
    r"SELECT 'a\';b'",
    r"SELECT 'a\\'",
    r'SELECT "a\\"',
    r"SELECT r'a\'",
    "SELECT 'it''s;', '$$', `$$`",
    "SELECT 'two\nlines;'",
    "SELECT `a;b`, `a``;` FROM t",
    "SELECT /*+ BROADCAST(t) */ 1",
    "SELECT /* a; /* b; */ it's; */ 1",
    "SELECT 1 +-- it's;\n2",
    "SELECT CASE WHEN a THEN 1 END",
    "SELECT 1 GO FROM t",
    "SELECT '東京;🙂', 1L, 2.5BD, x'1F', m['a]'], a:b",
    "CREATE TABLE IF NOT EXISTS t (begin INT, declare INT)",
    "CREATE TABLE t AS SELECT if(a, 1, 2)",
    "SET spark.sql.warehouse.dir=s3a://lake/warehouse",
    "SET a.b=`x;/*`",
    "SET",
    "SELECT X'${hivevar:key}'",
    "ADD JAR file:///opt/a--b/*",
    "SELECT '${env:NAME}', ${a.b}",
    "SHOW TABLES LIKE 'a;b'",
    "ADD JAR /opt/a.jar",
    "MSCK REPAIR TABLE t",
    "REFRESH TABLE t",
    "EXECUTE IMMEDIATE 'SELECT 1;'",
    "CALL system.rewrite_data_files(table => 'a;b')",
    "DECLARE VARIABLE x INT DEFAULT 1",
]
BETWEEN = [";", ";\n", " ;;\n\n", "; -- it's; over\n", ";\n/* a;\nb */ "]


@pytest.mark.parametrize("statement", WHOLE)
def test_a_statement_stays_whole(statement):
    assert [each.text for each in split_statements("a.sql", f"{statement};\n{statement}")] == [statement] * 2


@given(st.lists(st.tuples(st.sampled_from(WHOLE), st.sampled_from(BETWEEN)), min_size=1, max_size=6))
def test_statements_come_back_in_order_with_their_lines(parts):
    text, expected = "-- Daily; totals\n", []
    for statement, separator in parts:
        expected.append((text.count("\n") + 1, statement))
        text += statement + separator

    assert split_statements("a.sql", text) == expected
    assert split_statements("a.sql", "\ufeff" + text.replace("\n", "\r\n")) == expected


@pytest.mark.parametrize(
    "script",
    [
        "BEGIN\n  DECLARE x INT;\n  SET x = 1;\nEND",
        "a: begin SELECT 1; END a",
        "BEGIN END",
        "BEGIN NOT ATOMIC BEGIN END; b: BEGIN SELECT 1; END b; END",
        "BEGIN IF a THEN BEGIN SELECT 1; END; ELSE SELECT CASE WHEN b THEN 1 END; END IF; END",
        "BEGIN REPEAT BEGIN SELECT 1; END; UNTIL a END REPEAT; WHILE a DO LOOP LEAVE b; END LOOP; END WHILE; END",
        "BEGIN DECLARE EXIT HANDLER FOR DIVIDE_BY_ZERO BEGIN SELECT 1; END; CASE WHEN a THEN SELECT 1; END CASE; END",
        "BEGIN SELECT begin, end, CASE WHEN a THEN begin ELSE t.begin END, CASE WHEN a THEN begin END FROM t; END",
        "CREATE FUNCTION f() AS $$ a; it's $$",
        "CREATE FUNCTION f() AS $py$ a; $$ $py$",
    ],
)
def test_a_script_or_a_body_is_one_statement(script):
    assert [each.text for each in split_statements("a.sql", f"USE a;\n{script};\nUSE b")] == ["USE a", script, "USE b"]


@pytest.mark.parametrize(
    "before",
    [
        "-- off: \\\nDROP TABLE visits;\n",
        "/*/* a */ */\n",
        "/*\n/* a */*/\n",
        "/* /*+ a */",
        "-- a.sql\n\ufeff-- b.sql\n\ufeff",
    ],
    ids=["continued", "nested at once", "closed at once", "hint inside", "joined files"],
)
def test_what_is_commented_out_does_not_run(before):
    for text in (before, before.replace("\n", "\r\n")):
        assert [each.text for each in split_statements("a.sql", f"{text}SELECT 1;")] == ["SELECT 1"]


@pytest.mark.parametrize("filler", ["\t", "\\\\", "\0"], ids=ascii)
def test_the_largest_file_fits_into_a_secret(filler):
    job = sql_files("a.sql", f"SELECT '{filler * (MAX_SQL_BYTES // len(filler) - 10)}'")

    assert len(job.files[job.main]) < 2**20


@pytest.mark.parametrize("text", ["", " \n", ";;", "-- SELECT 1;", "/* SELECT 1; */\n;"])
def test_a_file_with_no_statement_is_refused(text):
    with pytest.raises(ManifestError, match=r"^daily\.sql holds no SQL statement"):
        sql_files("sql/daily.sql", text)


@pytest.mark.parametrize("rest", ["SELECT 'hunter22;\n\n", "SELECT `hunter22", "/* hunter22\n", "SET a=/b/*/hunter22;"])
def test_what_is_never_closed_is_refused_with_its_line(rest):
    with pytest.raises(ManifestError, match=r"a\.sql .* from line 3 on") as raised:
        sql_files("a.sql", f"SELECT 1;\n\n{rest}")

    assert "hunter22" not in str(raised.value)


def test_a_file_that_cannot_be_shipped_is_refused():
    with pytest.raises(ManifestError, match="over 900,000 bytes"):
        sql_files("a.sql", "é" * (MAX_SQL_BYTES // 2 + 1))


def test_sql_stays_text_in_the_program():
    text = "SELECT '\"\"\"\\'', '\0\ud800é'"
    job = sql_files("it's.sql", text)

    assert statements_in(job.files[job.main]) == [text]
    assert ast.parse(job.files[job.main]).body[-1].value.args[0].value == "it's.sql"
