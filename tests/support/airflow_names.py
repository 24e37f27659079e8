"""Names that only the tests need, from where each version of Airflow has them. `compat` has the others."""

from airflow_spark_lifecycle.compat import AIRFLOW_VERSION

__all__ = ["TaskDeferred", "redact", "serde"]

if AIRFLOW_VERSION >= (3, 2):
    from airflow.sdk import serde
    from airflow.sdk.exceptions import TaskDeferred
else:
    from airflow.exceptions import TaskDeferred
    from airflow.serialization import serde

if AIRFLOW_VERSION >= (3, 1):
    from airflow.sdk.log import redact
elif AIRFLOW_VERSION >= (3, 0):
    from airflow.sdk.execution_time.secrets_masker import redact
else:
    from airflow.utils.log.secrets_masker import redact
