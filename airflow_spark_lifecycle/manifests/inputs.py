"""Gives a manifest what a native job gets from the same arguments: a profile, secret variables and shipped code."""

from collections.abc import Mapping

from airflow_spark_lifecycle.backends import exit_hook
from airflow_spark_lifecycle.backends.builder import SparkApplicationBuilder, editor_for
from airflow_spark_lifecycle.backends.manifest.code import Code, ShippedCode
from airflow_spark_lifecycle.backends.manifest.run_secrets import RunSecrets
from airflow_spark_lifecycle.backends.registry import operator_for
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs import defaults
from airflow_spark_lifecycle.inputs.profile import SparkProfile
from airflow_spark_lifecycle.kube.resources import Object
from airflow_spark_lifecycle.spark.properties import ENV, effects_of


def builder_with(
    manifest: Object, profile: SparkProfile, secret_env: Mapping[str, str], code: Code
) -> SparkApplicationBuilder:
    """Edits the manifest in place."""
    backend = operator_for(manifest["apiVersion"])
    editor, variables = editor_for(backend, manifest), defaults.secret_properties(secret_env)
    shipped = ShippedCode(editor, code)
    shipped.read_template_files()
    taken = effects_of(editor.own_properties())
    if twice := [name for key, name in variables.items() if effects_of([key]) & taken]:
        raise ManifestError(f"The manifest sets the variable {twice[0]}, as does secret_env or a connection. Keep one.")
    shipped.add_arguments()
    editor.apply_profile(profile, also_set=variables)
    shipped.ship_manifests_files()
    has_own_variable = ENV["driver"] + exit_hook.VARIABLE in effects_of([*editor.own_properties(), *variables])
    if editor.main_file().endswith(".py") and not has_own_variable and (template := editor.driver_template()):
        exit_hook.add_exit_hook(template, editor.driver_container(template))
    secrets = RunSecrets(secret_env, shipped.files)
    return SparkApplicationBuilder(backend, manifest, secrets, frozenset(editor.optional_fields))
