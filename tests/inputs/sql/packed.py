"""Reads the statements back from the program that a SQL file becomes."""

import ast

from airflow_spark_lifecycle.inputs.sql.runner import unpacked


def statements_in(program):
    *_, assignment, _ = ast.parse(program, feature_version=(3, 8)).body
    return [text for _, text in unpacked(assignment.value.args[0].value)]
