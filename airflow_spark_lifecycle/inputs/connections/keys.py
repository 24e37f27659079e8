"""The rule for a connection's extra: a key is carried over, or is known to be harmless, or is refused by name.

A key is harmless if it changes neither where a job goes, nor who it is, nor how safely. Keys are patterns for
`fnmatch`, with a dot between the levels of a nested extra.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

TRUE, FALSE = "true|yes|1", "false|no|0"
USE_JDBC = "Use a connection of type jdbc, whose host is the whole URL."

_DEEPEST = 3
_FOR_SQL_HOOKS = "sqlalchemy_scheme dialect placeholder *_statement_format escape_word_format escape_column_names"


@dataclass(frozen=True, slots=True)
class Keys:
    carried: str
    harmless: str
    way: str = USE_JDBC
    """What to do about any other key."""
    only: Mapping[str, str] = field(default_factory=dict)
    """Keys that are carried or harmless only with a value that matches the regex."""

    def problem(self, extra: Mapping[str, Any]) -> str | None:
        refused = sorted(key for key, value in _leaves(extra) if not self._allows(key, value))
        return f"{', '.join(refused)} in its extra can't be carried over. {self.way}" if refused else None

    def _allows(self, key: str, value: Any) -> bool:
        if key in self.only:
            return bool(re.fullmatch(self.only[key], str(value).strip(), re.IGNORECASE))
        if key.startswith(("service_config.s3.", "service_config.sts.")):
            key = key.removeprefix("service_config.")  # The other services are none of S3A's business.
        return any(fnmatchcase(key, known) for known in f"{self.carried} {self.harmless}".split())


def _leaves(extra: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    for key, value in extra.items():
        here = (*path, repr(key) if "." in key else key)
        if isinstance(value, Mapping) and len(here) < _DEEPEST:
            yield from _leaves(value, here)
        elif value not in (None, "", [], {}):  # Airflow's form saves its empty fields.
            yield ".".join(here), value


KUBERNETES = Keys(
    carried="in_cluster kube_config kube_config.* kube_config_path cluster_context namespace disable_verify_ssl",
    harmless="disable_tcp_keepalive xcom_sidecar_*",
    way="The keys are in_cluster, kube_config, kube_config_path, cluster_context, namespace and disable_verify_ssl.",
)

AWS = Keys(
    carried="""
        aws_access_key_id aws_secret_access_key aws_session_token region_name endpoint_url role_arn
        session_kwargs.aws_access_key_id session_kwargs.aws_secret_access_key session_kwargs.aws_session_token
        assume_role_kwargs.ExternalId assume_role_kwargs.Policy assume_role_kwargs.RoleSessionName
        assume_role_kwargs.DurationSeconds config_kwargs.s3.addressing_style
        s3.endpoint_url s3.bucket_name sts.endpoint_url
    """,
    # `s3a.py` refuses the first two where they matter.
    harmless="""
        profile_name verify service_config.* s3.transfer_config_args config_kwargs.retries.* config_kwargs.*_timeout
        config_kwargs.max_pool_connections config_kwargs.tcp_keepalive config_kwargs.user_agent*
        config_kwargs.parameter_validation config_kwargs.*_checksum_*
    """,
    only={"assume_role_method": "assume_role", "config_kwargs.signature_version": "unsigned|s3v4|v4"},
    way="Give the job a connection without that, and set S3A's own spark.hadoop.fs.s3a.* property, if it has one.",
)

POSTGRES = Keys(
    carried="host port dbname user password options sslmode sslrootcert sslcert sslkey",
    harmless=f"""
        {_FOR_SQL_HOOKS} cursor *application_name connect_timeout keepalives* tcp_user_timeout client_encoding
        redshift redshift-serverless cluster-identifier workgroup-name aws_conn_id azure_conn_id
    """,
    only={
        "iam": FALSE,
        "channel_binding": "prefer|disable",
        "gssencmode": "prefer|disable",
        "target_session_attrs": "any",
    },
)

REDSHIFT = Keys(
    carried="host port database user password sslmode",
    # The last five matter only with `iam`.
    harmless="""
        application_name timeout tcp_keepalive* max_prepared_statements
        region cluster_identifier db_user is_serverless serverless_*
    """,
    only={"iam": FALSE, "ssl": f"{TRUE}|{FALSE}"},
)

MYSQL = Keys(
    carried="ssl_mode ssl.ca ssl_ca",
    harmless=f"{_FOR_SQL_HOOKS} client charset cursor local_infile aws_conn_id",
    only={
        "iam": FALSE,
        "ssl": rf'{TRUE}|{FALSE}|\{{\s*"ca"\s*:\s*"[^"]*"\s*\}}',  # In a URI, it is JSON in a string.
        **dict.fromkeys(("ssl_verify_cert", "ssl_verify_identity", "ssl_disabled"), f"{TRUE}|{FALSE}"),
    },
)

MSSQL = Keys(
    carried="hostnameincertificate",
    harmless=f"{_FOR_SQL_HOOKS} driver appname charset tds_version timeout login_timeout as_dict autocommit",
    only={
        "encrypt": f"{TRUE}|{FALSE}|strict",
        "encryption": "off|request|require",
        "applicationintent": "readonly|readwrite",
        **dict.fromkeys(("trustservercertificate", "read_only"), f"{TRUE}|{FALSE}"),
    },
)

ORACLE = Keys(
    carried="service_name sid",
    harmless=f"""
        {_FOR_SQL_HOOKS} module thick_mode thick_mode_lib_dir fetch_decimals fetch_lobs events purity cclass
        expire_time encoding nencoding threaded
    """,
    only={"mode": "default"},
)

TRINO = Keys(
    carried="catalog verify jwt__token timezone",
    harmless=f"{_FOR_SQL_HOOKS} source client_tags",
    only={"protocol": "https?", "auth": "jwt|basic", "impersonate_as_owner": FALSE},
)

JDBC = Keys(
    carried="",
    harmless=f"{_FOR_SQL_HOOKS} driver_path driver_class *drv_path *drv_clsname",
    way="Put the driver's options into the URL.",
)
