"""Sets up Hadoop's S3A from an `aws` connection, with settings that Spark 3.5's Hadoop and Spark 4's both know."""

import re
from collections.abc import Sequence

from airflow_spark_lifecycle.inputs.connections import keys
from airflow_spark_lifecycle.inputs.connections.connection import Connection

_KEYS = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
_SESSION = "org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider"
_ROLE = "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider"
_ANONYMOUS = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"
# The end of a variable's name, and the setting that refers to it.
_SETTINGS = {
    "ACCESS_KEY_ID": "access.key",
    "SECRET_ACCESS_KEY": "secret.key",
    "SESSION_TOKEN": "session.token",
    "REGION": "endpoint.region",
    "ENDPOINT_URL": "endpoint",
    "ROLE_ARN": "assumed.role.arn",
    "EXTERNAL_ID": "assumed.role.external.id",
    "ROLE_POLICY": "assumed.role.policy",
    "ROLE_SESSION_NAME": "assumed.role.session.name",
    "ROLE_SECONDS": "assumed.role.session.duration",
    "STS_HOST": "assumed.role.sts.endpoint",
    "STS_REGION": "assumed.role.sts.endpoint.region",
}
_PODS_REGION = "${env.AWS_REGION:-us-east-1}"


def aws_values(connection: Connection) -> dict[str, str]:
    """The values by the end of their variables' names. The fields mean what they do to Airflow's Amazon provider."""
    connection.check(keys.AWS)
    option = connection.option
    pairs = [
        (connection.login.strip(), connection.password.strip()),
        (option("aws_access_key_id"), option("aws_secret_access_key")),
        (option("session_kwargs", "aws_access_key_id"), option("session_kwargs", "aws_secret_access_key")),
    ]
    halves = [next(filter(None, each), "") for each in zip(*pairs, strict=True)]
    key, secret = next(filter(all, pairs), halves)
    values = {
        "ACCESS_KEY_ID": key,
        "SECRET_ACCESS_KEY": secret,
        "SESSION_TOKEN": option("aws_session_token") or option("session_kwargs", "aws_session_token"),
        "REGION": option("region_name"),
        "ENDPOINT_URL": option("service_config", "s3", "endpoint_url") or option("endpoint_url"),
    }
    if option("role_arn"):
        values |= {
            "ROLE_ARN": option("role_arn"),
            "EXTERNAL_ID": option("assume_role_kwargs", "ExternalId"),
            "ROLE_POLICY": option("assume_role_kwargs", "Policy"),
            "ROLE_SESSION_NAME": option("assume_role_kwargs", "RoleSessionName"),
            "ROLE_SECONDS": option("assume_role_kwargs", "DurationSeconds"),
            **_sts(connection),
        }
    _check_identity(connection, values)
    _check_endpoint(connection, values["ENDPOINT_URL"])
    return {suffix: value for suffix, value in values.items() if value}


def check_not_meant_for_s3(connection: Connection) -> None:
    """Refuses an S3 connection of another type. Airflow's hook takes it, but S3A would use other credentials."""
    found = [key for key in ("endpoint_url", "aws_access_key_id", "role_arn") if connection.extra.get(key)]
    if found and connection.conn_type in ("", "generic"):
        raise connection.error(
            f"it has {found[0]} in its extra, but its type doesn't set up S3A. "
            "Change the type to aws, or to http if the job only needs its fields."
        )


def s3a_conf(connections: Sequence[Connection]) -> dict[str, str]:
    """The S3A properties. One connection is for every bucket. Of several, each is for the bucket that it names."""
    if len(connections) == 1:
        return {f"spark.hadoop.fs.s3a.{key}": value for key, value in _settings(connections[0]).items()}
    conf, owners = dict[str, str](), dict[str, str]()
    for connection in connections:
        if not (bucket := connection.option("service_config", "s3", "bucket_name")):
            raise connection.error(
                "the task has several aws connections, so each must name its bucket. "
                'Add {"service_config": {"s3": {"bucket_name": "..."}}} to its extra.'
            )
        if owners.setdefault(bucket, connection.conn_id) != connection.conn_id:
            raise connection.error(f"it names the same bucket as {owners[bucket]!r}.")
        conf |= {f"spark.hadoop.fs.s3a.bucket.{bucket}.{key}": value for key, value in _settings(connection).items()}
    return conf


def _settings(connection: Connection) -> dict[str, str]:
    values = aws_values(connection)
    # Hadoop fills in a reference when it reads the setting, in the driver and in each executor.
    settings = {_SETTINGS[suffix]: f"${{env.{connection.variable(suffix)}}}" for suffix in values}
    if "ENDPOINT_URL" in values:
        style = connection.option("config_kwargs", "s3", "addressing_style")
        settings["path.style.access"] = "false" if style == "virtual" else "true"
    # Naming the one provider keeps S3A from going on to the node's own role.
    provider = _SESSION if "SESSION_TOKEN" in values else _KEYS
    if connection.option("config_kwargs", "signature_version").lower() == "unsigned":
        settings["aws.credentials.provider"] = _ANONYMOUS
    elif "ROLE_ARN" in values:
        settings |= {"aws.credentials.provider": _ROLE, "assumed.role.credentials.provider": provider}
        settings.setdefault(_SETTINGS["STS_HOST"], _regional_sts(connection, _PODS_REGION))
        settings.setdefault(_SETTINGS["STS_REGION"], _PODS_REGION)
    elif "ACCESS_KEY_ID" in values:
        settings["aws.credentials.provider"] = provider
    return settings


def _sts(connection: Connection) -> dict[str, str]:
    """The host and region of STS. S3A needs a region, and takes one only with a host other than the global one."""
    region, url = connection.option("region_name"), connection.option("service_config", "sts", "endpoint_url")
    # Spark 4's S3A takes no URL here, and always uses HTTPS.
    if not (found := re.fullmatch(r"https://([^/?#@]+)/?", url or "https://sts.amazonaws.com")):
        raise connection.error("its service_config.sts.endpoint_url must be https://host or https://host:port.")
    if found[1] != "sts.amazonaws.com":
        its_own = re.fullmatch(r"sts(?:-fips)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?", found[1])
        return {"STS_HOST": found[1], "STS_REGION": its_own[1] if its_own else region or "us-east-1"}
    if not re.fullmatch(r"[a-z0-9-]*", region):
        raise connection.error("its region_name must be the name of a region, such as eu-west-1.")
    return {"STS_HOST": _regional_sts(connection, region), "STS_REGION": region} if region else {}


def _regional_sts(connection: Connection, region: str) -> str:
    return f"sts.{region}.amazonaws.com{'.cn' if connection.option('role_arn').startswith('arn:aws-cn:') else ''}"


def _check_endpoint(connection: Connection, url: str) -> None:
    if connection.host and not url and not connection.host.rstrip("/").endswith(".amazonaws.com"):
        raise connection.error(
            "Airflow's hook ignores its host, so its keys would be used at Amazon's S3. "
            'Put the address in its extra: {"endpoint_url": "https://..."}.'
        )
    if connection.option("verify") and not connection.flag("verify") and not url.lower().startswith("http://"):
        raise connection.error(
            "verify in its extra can't be carried over, since S3A checks every server against the JVM's trust store. "
            "Add the server's CA to the image's trust store, and give the job a connection without verify."
        )


def _check_identity(connection: Connection, values: dict[str, str]) -> None:
    has_keys = bool(values["ACCESS_KEY_ID"])
    if has_keys != bool(values["SECRET_ACCESS_KEY"]) or (values["SESSION_TOKEN"] and not has_keys):
        raise connection.error("it needs both an access key id, as its login, and a secret key, as its password.")
    if not has_keys and (source := next(filter(connection.option, ("role_arn", "profile_name")), None)):
        raise connection.error(
            f"it has a {source} and no keys, so it depends on the worker's own credentials. "
            "Give the role to the job's service account instead, or add keys."
        )
    if suffix := next((suffix for suffix, value in values.items() if "${" in value), None):
        raise connection.error(f"its {suffix.lower()} holds '${{', which Hadoop would take for a variable.")
