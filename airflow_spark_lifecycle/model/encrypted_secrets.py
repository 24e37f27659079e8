"""How the values to mask in a job's output get from the try that submits it to whoever reads that output.

They are encrypted in the task's Variable, and the key is an annotation of the application and its driver. So nobody
needs a right to read Secrets, neither place shows them alone, and they can't be recovered once the job has gone.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from cryptography.fernet import Fernet, InvalidToken

from airflow_spark_lifecycle.kube.resources import Object
from airflow_spark_lifecycle.masking import KnownSecrets, as_printed, longest_first
from airflow_spark_lifecycle.model.identity import TaskIdentity
from airflow_spark_lifecycle.model.metadata_keys import VARIABLE_PREFIX
from airflow_spark_lifecycle.model.task_variable import TaskVariable, variable_key


def secrets_given(objects: Sequence[Object], known: KnownSecrets) -> KnownSecrets:
    """The known secrets that are in a job's objects. Airflow also knows others, such as the Kubernetes connection's."""
    stored = (value for each in objects if each.get("kind") == "Secret" for value in each["data"].values())
    text = "\n".join([json.dumps(objects), *(base64.b64decode(value).decode("latin-1") for value in stored)])

    def given(secrets: Iterable[str]) -> tuple[str, ...]:
        # A URL, a properties file or JSON may have any other character escaped.
        return tuple(each for each in secrets if all(part in text for part in re.findall("[A-Za-z0-9]+", each)))

    return KnownSecrets(given(known.masked), given(known.credentials))


def new_masking_key(task: TaskIdentity) -> str:
    # It also says whose Variable it opens.
    return f"{variable_key(task).removeprefix(VARIABLE_PREFIX)}.{Fernet.generate_key().decode()}"


def variable_of(masking_key: str) -> str:
    return VARIABLE_PREFIX + masking_key.partition(".")[0]


def stored_in(variable: TaskVariable, secrets: KnownSecrets, masking_key: str | None) -> TaskVariable:
    if masking_key is None:
        return variable
    if set(secrets.masked) <= set((decrypt(variable.secrets, masking_key) or KnownSecrets()).masked):
        return variable
    token = _cipher(masking_key).encrypt(json.dumps(asdict(secrets)).encode()).decode()
    return replace(variable, secrets=(*variable.secrets, token))


def decrypt(tokens: Iterable[str], masking_key: str) -> KnownSecrets | None:
    """Opens the tokens, one from each try that could have made the job's Secret. None if the key opens none."""
    found = []
    for token in tokens:
        with suppress(InvalidToken, ValueError):
            found.append(json.loads(_cipher(masking_key).decrypt(token)))
    masked, credentials = ([value for each in found for value in each[key]] for key in ("masked", "credentials"))
    return KnownSecrets(as_printed(masked), longest_first(credentials)) if found else None


def _cipher(masking_key: str) -> Fernet:
    return Fernet(masking_key.partition(".")[2])
