"""An Airflow connection, as plain data."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.connections.keys import FALSE, TRUE, Keys
from airflow_spark_lifecycle.kube.resources import dig


@dataclass(frozen=True, slots=True, repr=False)
class Connection:
    conn_id: str
    conn_type: str = ""
    host: str = ""
    port: str = ""
    schema: str = ""
    login: str = ""
    password: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict)

    @property
    def base_type(self) -> str:
        """The type without the driver that a URI for SQLAlchemy also names, as in `mssql+pymssql://`."""
        name = self.conn_type.partition("+")[0]
        return {"postgresql": "postgres", "s3": "aws"}.get(name, name)

    def variable(self, suffix: str) -> str:
        """Names a variable, such as `SALES_DB_USER` for `sales-db`. A shell drops one with other characters."""
        prefix = re.sub(r"[^A-Za-z0-9]", "_", self.conn_id).upper()
        return f"{'_' if prefix[0].isdigit() else ''}{prefix}_{suffix}"

    def option(self, *path: str) -> str:
        """The text at this path in the extra, or an empty one."""
        value = dig(dict(self.extra), *path)
        if isinstance(value, Mapping | list):
            raise self.error(f"{'.'.join(path)} in its extra must be a string.")
        return "" if value is None else str(value).strip()

    def flag(self, key: str) -> bool | None:
        """Reads a yes or a no in the extra. None if it says neither."""
        text = self.option(key).lower()
        return True if re.fullmatch(TRUE, text) else False if re.fullmatch(FALSE, text) else None

    def check(self, keys: Keys) -> None:
        if problem := keys.problem(self.extra):
            raise self.error(problem)

    def error(self, problem: str) -> ManifestError:
        return ManifestError(f"The connection {self.conn_id!r} can't be given to the job: {problem}")


def parse_extra(text: str | None) -> dict[str, Any] | None:
    """Parses an extra. None if it is no JSON object, which Airflow's `extra_dejson` takes for an empty one."""
    try:
        extra = json.loads((text or "").strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return extra if isinstance(extra, dict) else None
