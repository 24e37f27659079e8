import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_spark_lifecycle import compat
from airflow_spark_lifecycle.model.job_result import JobResult, read_job_result, without_secret
from airflow_spark_lifecycle.model.outcome import Attempt, Cause, EndState, Outcome, Record, State
from airflow_spark_lifecycle.model.stored import EPOCH, decode, storable
from tests.support.builders import outcome_with, result_from
from tests.support.tasks import through_xcom


@pytest.mark.parametrize(
    ("message", "value"),
    [
        ('{"rows": 3, "é": [null, 1.5, true]}\n', {"rows": 3, "é": [None, 1.5, True]}),
        ('\ufeff{"rows": 3}\r\n', {"rows": 3}),
        ("0", 0),
        (json.dumps("x" * 4093), "x" * 4093),
        ('{"__index_level_0__": 1, "__type": "a"}', {"__index_level_0__": 1, "__type": "a"}),
        ('"\\ufffd"', "\ufffd"),
        ("s3a://lake/orders\n", "s3a://lake/orders\n"),
        ("[12.50, 0E-18, 9223372036854775807]", [12.5, 0.0, 2**63 - 1]),
        ("[12345678901234567.89, 1e-999]", [Decimal("12345678901234567.89"), Decimal("1e-999")]),
        ("[18446744073709551616, 1e22, 1e999]", [Decimal(2**64), Decimal("1e22"), Decimal("1e999")]),
    ],
    ids=lambda each: ascii(each)[:20],
)
def test_a_result_arrives_as_it_was_written(message, value):
    assert repr(result_from(message)) == repr(JobResult(value))
    assert through_xcom(compat.with_every_digit(value)) == value


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,25})?(e-?[0-9]{1,3})?", fullmatch=True))
def test_every_digit_of_any_number_gets_through_an_xcom(literal):
    arrived = through_xcom(compat.with_every_digit(result_from(literal).value))

    assert Decimal(str(arrived)) == Decimal(literal)


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ("{'rows': 3}", "not JSON"),
        ('{"rows": 3}\n{"rows": 4}', "not JSON"),
        ('{"rows": "' + "x" * 3062, "more than three containers"),
        ("x" * 3072, "more than three containers"),
        ("1" * 3072, "more than three containers"),
        ("1" * 4096, "cut at 4,096 bytes"),
        ('"' + "\ufffd" * 1500 + '"', "UTF-8"),
        ("abc\0", "UTF-8"),
        (storable("abc\0"), "UTF-8"),
        ('{"mean": NaN}', "result['mean'] is NaN"),
        ("[-Infinity]", "result[0] is -Infinity"),
        ("1e" + "9" * 30, "exponent"),
        ('{"id": 1, "id": 2}', "the key 'id' twice"),
        ('"\\u0000"', "NUL"),
        ('{"\\ud800": 1}', "surrogate"),
        ('[{"__classname__": "os.system"}]', "reserves"),
        ('{"__type": "tuple", "__var": []}', "reserves"),
        ("[" * 40 + "]" * 40, "levels"),
        ("[" * 2000 + "]" * 2000, "levels"),
    ],
    ids=lambda each: ascii(each)[:20],
)
def test_anything_else_fails_the_task_with_a_reason(message, problem):
    result = result_from(message)

    assert (result.value, result.fails_task) == (None, True)
    assert problem in result.problem


PASSWORD = 'pä"ss word'


@pytest.mark.parametrize(
    ("message", "where"),
    [
        (json.dumps({"a": [1, f"x{PASSWORD}x"]}), "result['a'][1]"),
        (json.dumps({"a": {PASSWORD: PASSWORD}}), "a key of result['a']"),
        (json.dumps({"a": json.dumps([PASSWORD])}), "result['a']"),
        (f'{{"a": {json.dumps(PASSWORD)}, "a": 1}}', "result['a']"),
        ('{"url": "db://etl:p%C3%A4%22ss%20word@host"}', "result['url']"),
        ('{"pin": 123456}', "result['pin']"),
        (json.dumps([PASSWORD])[:-1], "result"),
    ],
)
def test_a_result_with_a_credential_is_dropped_and_its_key_is_kept(message, where):
    outcome = Outcome.from_json(without_secret(outcome_with(message), [PASSWORD, "123456"]).to_json())

    assert outcome.termination_message is None
    assert read_job_result(outcome).problem.startswith(f"{where} holds")


def test_a_passwords_digits_within_a_number_are_no_secret():
    outcome = outcome_with("[91234567]")

    assert without_secret(outcome, ["123456"]) == outcome


def test_the_record_keeps_only_the_message_that_can_be_reported():
    failed = EndState(State.FAILED, Cause.DRIVER_FAILED, "", EPOCH)
    record = Record()
    for number in range(3):
        attempt = Attempt(failed, "driver", f"uid-{number}", termination_message=f"[{number}]")
        record = decode(record.with_attempts([attempt]).encode(), Record.from_json)

    assert [each.termination_message for each in record.attempts] == [None, None, "[2]"]
