"""The JDBC URL of a database connection. It never holds the user or the password, but may hold a token."""

import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote, urlencode

from airflow_spark_lifecycle.inputs.connections import keys
from airflow_spark_lifecycle.inputs.connections.connection import Connection
from airflow_spark_lifecycle.inputs.connections.keys import USE_JDBC, Keys


def database_values(connection: Connection) -> dict[str, str]:
    """The URL, the user and the password, by the end of their variables' names."""
    known, url_of = DATABASES[connection.base_type]
    if connection.base_type == "mssql":  # Its drivers' keys are written in any case.
        connection = replace(connection, extra={key.lower(): value for key, value in connection.extra.items()})
    if connection.flag("iam"):
        raise connection.error("it signs in through IAM, which only Airflow's own hook can do. Give it a password.")
    connection.check(known)
    # Where the extra may have these keys, Airflow's hook lets them win over the fields.
    option = connection.option
    connection = replace(
        connection,
        host=option("host") or connection.host,
        port=option("port") or connection.port,
        schema=option("dbname") or option("database") or connection.schema,
        login=option("user") or connection.login,
        password=str(connection.extra["password"]) if option("password") else connection.password,
    )
    return {"JDBC_URL": url_of(connection), "USER": connection.login, "PASSWORD": connection.password}


def _postgres(connection: Connection) -> str:
    options = {key: connection.option(key) for key in ("sslmode", "sslrootcert", "sslcert", "sslkey", "options")}
    # Given a CA, libpq checks the server. The JDBC driver does only if the mode says so.
    if options["sslrootcert"] == "system":
        options |= {
            "sslmode": "verify-full",
            "sslrootcert": "",
            "sslfactory": "org.postgresql.ssl.DefaultJavaSSLFactory",
        }
    elif options["sslrootcert"] and options["sslmode"] == "require":
        options["sslmode"] = "verify-ca"
    return _url("postgresql", _address(connection, 5432), [connection.schema], options)


def _redshift(connection: Connection) -> str:
    options = {"ssl": "false"} if connection.flag("ssl") is False else {"sslmode": connection.option("sslmode")}
    return _url("redshift", _address(connection, 5439), [connection.schema], options)


def _mysql(connection: Connection) -> str:
    return _url("mysql", _address(connection, 3306), [connection.schema], {"sslMode": _mysql_ssl_mode(connection)})


def _mysql_ssl_mode(connection: Connection) -> str:
    # Airflow's hook has two clients, with different keys. The strictest wins.
    mode, ssl = connection.option("ssl_mode").upper(), connection.extra.get("ssl")
    if mode == "VERIFY_IDENTITY" or connection.flag("ssl_verify_identity"):
        return "VERIFY_IDENTITY"
    if connection.flag("ssl_verify_cert"):
        return "VERIFY_CA"
    if mode:
        return mode
    if ssl and (isinstance(ssl, dict) or connection.flag("ssl") is not False):
        return "VERIFY_CA"
    if connection.flag("ssl_disabled"):
        return "DISABLED"
    return "REQUIRED" if connection.option("ssl_ca") else ""


def _trino(connection: Connection) -> str:
    option = connection.option
    path = [option("catalog") or "hive", connection.schema]  # The default of Airflow's hook.
    options, is_https = dict[str, str](), option("protocol").lower() == "https"
    if is_https:
        options["SSL"] = "true"
        if (verifies := connection.flag("verify")) is None:
            options["SSLTrustStorePath"] = option("verify")
        elif not verifies:
            options["SSLVerification"] = "NONE"
    if option("auth").lower() == "jwt":
        if not option("jwt__token"):
            raise connection.error("its auth is jwt, so it needs a jwt__token in its extra.")
        options["accessToken"] = option("jwt__token")
    options["timezone"] = option("timezone")
    return _url("trino", _address(connection, 443 if is_https else 8080), path, options)


def _sql_server(connection: Connection) -> str:
    def text(key: str) -> str:
        return connection.option(key).lower() if (flag := connection.flag(key)) is None else str(flag).lower()

    options = {
        "databaseName": connection.schema,
        "encrypt": text("encrypt") or {"require": "true", "off": "false"}.get(text("encryption"), ""),
        "trustServerCertificate": text("trustservercertificate"),
        "hostNameInCertificate": connection.option("hostnameincertificate"),
        "applicationIntent": "ReadOnly" if connection.flag("read_only") else connection.option("applicationintent"),
    }
    properties = (f";{key}={{{value.replace('}', '}}')}}}" for key, value in options.items() if value)
    return f"jdbc:sqlserver://{_address(connection, 1433)}{''.join(properties)}"


def _oracle(connection: Connection) -> str:
    service, sid = connection.option("service_name"), connection.option("sid")
    name = service or sid or connection.schema
    # Oracle's URL has no way to escape a character.
    if not re.fullmatch(r"[\w.$#-]+", name):
        raise connection.error(f"it needs a plain service_name or sid in its extra. {USE_JDBC}")
    if service and connection.schema.lower() not in ("", service.lower(), connection.login.lower()):
        raise connection.error(
            "Airflow's hook would switch to its schema, which no URL can do. Give the job a connection with no schema, "
            "and set Spark's JDBC option sessionInitStatement to ALTER SESSION SET CURRENT_SCHEMA = ..."
        )
    address = _address(connection, 1521)
    return f"jdbc:oracle:thin:@{address}:{sid}" if sid and not service else f"jdbc:oracle:thin:@//{address}/{name}"


def _as_given(connection: Connection) -> str:
    if not connection.host.startswith("jdbc:"):
        raise connection.error("its host must be the whole URL, which starts with 'jdbc:'.")
    return connection.host


def _url(scheme: str, address: str, path: list[str], options: dict[str, str]) -> str:
    query = urlencode({key: value for key, value in options.items() if value}, quote_via=quote)
    return f"jdbc:{scheme}://{address}/{'/'.join(quote(part, safe='') for part in path if part)}?{query}".rstrip("?")


def _address(connection: Connection, default_port: int) -> str:
    host, port = connection.host, connection.port or default_port
    if not re.fullmatch(r"[0-9]+", str(port)):
        raise connection.error("its port must be one number.")
    with suppress(ValueError):
        if not (address := ipaddress.IPv6Address(host.strip("[]"))).scope_id:
            return f"[{address}]:{port}"
    if not host:
        raise connection.error("it has no host.")
    if not re.fullmatch(r"[\w.-]+", host):
        raise connection.error(f"its host must be one name or address, with no scheme, port or path. {USE_JDBC}")
    return f"{host}:{port}"


DATABASES: dict[str, tuple[Keys, Callable[[Connection], str]]] = {
    "jdbc": (keys.JDBC, _as_given),
    "mssql": (keys.MSSQL, _sql_server),
    "mysql": (keys.MYSQL, _mysql),
    "oracle": (keys.ORACLE, _oracle),
    "postgres": (keys.POSTGRES, _postgres),
    "redshift": (keys.REDSHIFT, _redshift),
    "trino": (keys.TRINO, _trino),
}
