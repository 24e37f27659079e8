import base64
import json
from urllib.parse import quote

import pytest

from airflow_spark_lifecycle.masking import KnownSecrets, mask
from airflow_spark_lifecycle.model import encrypted_secrets
from airflow_spark_lifecycle.model.identity import TaskIdentity
from airflow_spark_lifecycle.model.task_variable import TaskVariable, variable_key

TASK = TaskIdentity("", "dag", "run", "task", -1, 0)
ODD = 'p@ss\\wörd"/42'


def stored(*secrets):
    key = encrypted_secrets.new_masking_key(TASK)
    variable = encrypted_secrets.stored_in(TaskVariable(TASK), KnownSecrets(secrets), key)
    return TaskVariable.from_json(json.loads(json.dumps(variable.to_json()))), key


@pytest.mark.parametrize("written", [ODD, quote(ODD, safe=""), json.dumps(ODD), repr(ODD)])
def test_a_secret_counts_however_it_is_escaped_and_one_that_the_job_lacks_does_not(written):
    secret = {"kind": "Secret", "data": {"spark.properties": base64.b64encode(written.encode()).decode()}}
    known = KnownSecrets((ODD, "the-clusters-token"), (ODD, "the-clusters-token"))

    given = encrypted_secrets.secrets_given([{"kind": "Pod"}, secret], known)
    variable, key = stored(*given.masked)

    assert given == KnownSecrets((ODD,), (ODD,))
    assert mask(written, encrypted_secrets.decrypt(variable.secrets, key).masked).strip("'\"") == "***"


def test_each_line_of_a_key_file_is_masked():
    variable, key = stored('{\n  "id": "0123456789abcdef",\n  "n": 1\n}')

    assert mask('  "id": "0123456789abcdef",', encrypted_secrets.decrypt(variable.secrets, key).masked) == "  ***"


def test_only_the_jobs_own_key_opens_its_secrets():
    variable, key = stored("hunter2-hunter2")

    assert encrypted_secrets.variable_of(key) == variable_key(TASK)
    assert "hunter2" not in json.dumps(variable.to_json())
    assert encrypted_secrets.decrypt(variable.secrets, encrypted_secrets.new_masking_key(TASK)) is None
    assert encrypted_secrets.decrypt(variable.secrets, "edited by hand") is None


def test_a_later_try_adds_only_what_is_new():
    variable, key = stored("the-old-password")

    assert encrypted_secrets.stored_in(variable, KnownSecrets(("the-old-password",)), key) == variable
    both = encrypted_secrets.stored_in(variable, KnownSecrets(("the-new-password",)), key)
    assert encrypted_secrets.decrypt(both.secrets, key).masked == ("the-new-password", "the-old-password")
