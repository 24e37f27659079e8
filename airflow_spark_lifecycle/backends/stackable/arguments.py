"""Keeps `spec.args` text, although Stackable pastes it into a bash script."""

from __future__ import annotations

import re

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.kube.resources import Object
from airflow_spark_lifecycle.parsing.editing import mappings_in

# Text in single quotes, in double quotes or after a backslash, or else one character that bash may act on.
_SHELL_SYNTAX = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|['"\\$`;&|<>(){}\[*?~#\n]""", re.DOTALL)
_VARIABLE = re.compile(r"\$[{(]?(\w+)")


def escape_arguments(spec: Object) -> None:
    """Escapes `spec.args`. Bash still splits it at spaces and reads quotes, as Stackable's examples need."""
    arguments = spec.get("args")
    if not arguments or not isinstance(arguments, list) or not all(isinstance(each, str) for each in arguments):
        return  # The API server refuses any other type.
    variables = [each.get("name") for each in mappings_in(spec.get("env"))]

    def escaped(match: re.Match[str]) -> str:
        # Passing on such a name as text would give the job a wrong value, with no error.
        name = _VARIABLE.match(match.string, match.start())
        if name and name[1] in variables:
            raise ManifestError(
                f"spec.args names {name[1]} of spec.env, and no variable is expanded there. "
                "Read it in the job, or use a Jinja template. For the text itself, put a backslash before the $."
            )
        if (text := match[0]) in ("'", '"', "\\"):
            raise ManifestError(
                "spec.args has a quote that isn't closed, or ends with a backslash. Stackable reads both as a shell "
                "does, so put a backslash before one that is text."
            )
        if len(text) == 1:
            return " " if text == "\n" else f"\\{text}"
        quote = text[0]
        if quote == '"':
            text = re.sub(r"\\.|[$`]", escaped, text, flags=re.DOTALL)
        # Empty quotes keep Kubernetes from reading `$(` and `$$`.
        return re.sub(r"\$(?=[$(])", f"${quote}{quote}", text)

    # A quote may close in a later entry, since the operator joins them.
    spec["args"] = _SHELL_SYNTAX.sub(escaped, "\0".join(arguments)).split("\0")
