"""What a pod that is not the job's own can do at the job's ports: look at the UI, and no more."""

import base64
import re
from collections.abc import Iterable

from airflow_spark_lifecycle.backends.native.conf import EXECUTOR_REFS, flag
from airflow_spark_lifecycle.backends.native.draft import DriverDraft
from airflow_spark_lifecycle.backends.native.properties import survives_a_file
from airflow_spark_lifecycle.backends.secret_values import SecretMover
from airflow_spark_lifecycle.masking import REDACTION_REGEX

_KEY_FILES = tuple(f"spark.authenticate.secret.{role}file" for role in ("", "driver.", "executor."))
# Not the conf directory, which the driver copies into a ConfigMap.
_KEY_DIR = "/opt/spark/auth"
_SPARKS_REGEX = "(?i)secret|password|token|access[.]?key"


def add_authentication(draft: DriverDraft, key: str) -> None:
    conf = draft.conf
    conf.setdefault("spark.ui.killEnabled", "false")
    conf.setdefault("spark.authenticate", "true")
    # With a local master Spark makes up a key, and refuses a file.
    if not flag(conf, "spark.authenticate") or conf["spark.master"].startswith("local") or conf.keys() & _KEY_FILES:
        return
    # Without a file it makes one up too, and writes it into each executor's pod.
    conf[_KEY_FILES[0]] = f"{_KEY_DIR}/key"
    draft.secret.put("auth-key", key, setting="spark.authenticate")
    draft.mount("spark-auth-key", draft.secret.volume_source({"auth-key": "key"}), _KEY_DIR, setting="Authentication")
    # An executor reads this variable before the file. Spark has no property that mounts one key of a Secret.
    draft.secret.put("executor-auth-key", base64.b64encode(key.encode()), setting="The executors' key")
    conf[f"{EXECUTOR_REFS}_SPARK_AUTH_SECRET"] = f"{draft.secret.name}:executor-auth-key"


def redact_in_ui(draft: DriverDraft, mover: SecretMover, arguments: Iterable[object]) -> None:
    """Has the UI hide each property with a credential. It also lists the JVM's properties and command line."""
    padded = [value for value in draft.conf.values() if not survives_a_file(value)]
    shown = {**draft.conf, "sun.java.command": "\n".join(map(str, [*arguments, *padded]))}
    for key in ("spark.driver.defaultJavaOptions", "spark.driver.extraJavaOptions"):
        _, options = mover.split_options("driver", draft.conf.get(key, ""))
        shown |= {option[2:].partition("=")[0]: option for option in options if option.startswith("-D")}
    if names := [re.sub(r"\W", ".", name) for name in sorted(shown) if name and mover.has_credential(shown[name])]:
        draft.conf[REDACTION_REGEX] = "|".join([draft.conf.get(REDACTION_REGEX) or _SPARKS_REGEX, *names])
