"""Whatever a job writes, what we give Airflow can be sent to its supervisor and stored in its database."""

import json

import msgspec
import psycopg2
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from airflow_spark_lifecycle.model.stored import storable
from tests.support import postgres

TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\ud83d\ude00\\u0"))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def cursor(own_sandbox):
    with postgres.running() as server, server.cursor() as cursor:
        yield cursor


@pytest.mark.xdist_group("postgres")
@given(value=VALUES, text=TEXT)
@example(value={"\0": ["abc\0", "\ud83d", float("nan"), 2**64]}, text="\0\ude00")
def test_postgresql_stores_it(cursor, value, text):
    value, text = storable(value), storable(text)

    cursor.execute("SELECT %s::jsonb IS NOT NULL, %s::text", (json.dumps(value), text))

    assert cursor.fetchone() == (True, text)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(value)) == value


@pytest.mark.xdist_group("postgres")
@pytest.mark.parametrize("value", ["abc\0", "\ud83d", float("nan")], ids=ascii)
def test_postgresql_would_refuse_it_as_it_is(cursor, value):
    with pytest.raises(psycopg2.DataError):
        cursor.execute("SELECT %s::jsonb", (json.dumps(value),))


def test_the_reader_sees_what_was_there_and_nothing_else_changes():
    value = {"said": ["abc\0", "half \ud83d", "whole 😀\n"], "rows": 2**63 - 1, "share": 0.1}

    assert storable(value) == {**value, "said": ["abc\\x00", "half \\ud83d", "whole 😀\n"]}
