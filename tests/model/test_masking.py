import base64
import json
from urllib.parse import quote

import pytest

from airflow_spark_lifecycle.model import masking
from airflow_spark_lifecycle.model.identity import TaskIdentity
from airflow_spark_lifecycle.model.secrets import KnownSecrets, mask
from airflow_spark_lifecycle.model.task_variable import TaskVariable, variable_key

TASK = TaskIdentity("", "dag", "run", "task", -1, 0)
ODD = 'p@ss\\wörd"/42'


def stored(*secrets):
    key = masking.new_masking_key(TASK)
    variable = masking.stored_in(TaskVariable(TASK), KnownSecrets(secrets), key)
    return TaskVariable.from_json(json.loads(json.dumps(variable.to_json()))), key


@pytest.mark.parametrize("written", [ODD, quote(ODD, safe=""), json.dumps(ODD), repr(ODD)])
def test_a_secret_counts_however_it_is_escaped_and_one_that_the_job_lacks_does_not(written):
    secret = {"kind": "Secret", "data": {"spark.properties": base64.b64encode(written.encode()).decode()}}
    known = KnownSecrets((ODD, "the-clusters-token"), (ODD, "the-clusters-token"))

    given = masking.secrets_given([{"kind": "Pod"}, secret], known)
    variable, key = stored(*given.masked)

    assert given == KnownSecrets((ODD,), (ODD,))
    assert mask(written, masking.decrypt(variable.secrets, key).masked).strip("'\"") == "***"


def test_each_line_of_a_key_file_is_masked():
    variable, key = stored('{\n  "id": "0123456789abcdef",\n  "n": 1\n}')

    assert mask('  "id": "0123456789abcdef",', masking.decrypt(variable.secrets, key).masked) == "  ***"


def test_only_the_jobs_own_key_opens_its_secrets():
    variable, key = stored("hunter2-hunter2")

    assert masking.variable_of(key) == variable_key(TASK)
    assert "hunter2" not in json.dumps(variable.to_json())
    assert masking.decrypt(variable.secrets, masking.new_masking_key(TASK)) is None
    assert masking.decrypt(variable.secrets, "edited by hand") is None


def test_a_later_try_adds_only_what_is_new():
    variable, key = stored("the-old-password")

    assert masking.stored_in(variable, KnownSecrets(("the-old-password",)), key) == variable
    both = masking.stored_in(variable, KnownSecrets(("the-new-password",)), key)
    assert masking.decrypt(both.secrets, key).masked == ("the-new-password", "the-old-password")
