"""A job's real driver and Airflow's own hook get the same connection, and must do the same. It needs no node.

PostgreSQL and MySQL are real. STS is a stand-in that notes what it is asked.
"""

import importlib.util
import json
import os
import re
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import airflow.providers
import pytest

from airflow_spark_lifecycle.hooks.job_secrets import job_credentials
from airflow_spark_lifecycle.sandbox import tools
from airflow_spark_lifecycle.sandbox.pki import Authority
from tests.support import postgres
from tests.support.waiting import eventually
from tests.system.node.cluster.cache import cached
from tests.system.node.cluster.machine import run
from tests.system.pipeline import jars, mysql

pytestmark = pytest.mark.timeout(1200)

PACKAGES = [
    "apache-airflow-providers-amazon==9.39.0",
    "apache-airflow-providers-mysql==6.7.1",
    "apache-airflow-providers-postgres==7.1.2",
    *("boto3", "botocore", "jmespath", "s3transfer", "mysql-connector-python"),
]
UNTRUSTED = "the server is not trusted"
ROLE = "arn:aws:iam::123456789012:role/etl"


@pytest.fixture(scope="module", autouse=True)
def providers():
    """They get a folder of their own, since every other test must pass without them."""
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--python", sys.executable, "--no-deps"]
    folder = cached("providers", [PACKAGES, sys.version], lambda to: run(*install, "--target", to, *PACKAGES))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(folder)])
        patch.setattr(airflow.providers, "__path__", [*airflow.providers.__path__, f"{folder}/airflow/providers"])
        yield


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    authorities = {name: Authority(folder, name) for name in ("ours", "another")}
    for name, authority in authorities.items():
        options = ["-noprompt", "-storetype", "JKS", "-storepass", "public", "-keystore", folder / f"{name}.jks"]
        run(tools.java_home() / "bin" / "keytool", "-importcert", *options, "-file", authority.certificate)
    return SimpleNamespace(folder=folder, server=authorities["ours"].server("server"))


def run_java(program, class_path, trust_store, environment, *arguments):
    options = [*jars.QUICK_START.split(), f"-Djavax.net.ssl.trustStore={trust_store}"]
    options += ["-cp", os.pathsep.join(map(str, class_path))]
    command = [tools.java_home() / "bin" / "java", *options, Path(__file__).parent / "java" / program, *arguments]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@pytest.fixture
def answers(pki, monkeypatch):
    """What the hook and the job get for a query. Both trust the CA of this name, which `{ca}` stands for."""

    def of(hook_class, fields, extra, ca, query):
        extra = json.dumps(extra).replace("{ca}", str(pki.folder / f"{ca}.crt"))
        monkeypatch.setenv("AIRFLOW_CONN_DB", json.dumps({**fields, "extra": extra}))
        try:
            with hook_class("db").get_conn() as connection, connection.cursor() as cursor:
                cursor.execute(query)
                hooks = cursor.fetchone()[0]
        except Exception as error:
            hooks = str(error)
        environment = job_credentials(["db"]).secret_env
        jobs = run_java("Query.java", jars.jdbc_drivers(), pki.folder / f"{ca}.jks", environment, query)
        distrust = re.compile(r"certificate verify failed|PKIX path|CertPathValidatorException")
        return [UNTRUSTED if distrust.search(each) else each for each in (hooks, jobs)]

    return of


@pytest.fixture(scope="module")
def postgres_fields(pki):
    with postgres.running() as server:
        url = urlsplit(server.url())
        with server.cursor() as cursor:
            cursor.execute("CREATE DATABASE crm")
            cursor.execute("CREATE USER etl PASSWORD 'of-etl'")
            for name, value in {"ssl_cert_file": pki.server.certificate, "ssl_key_file": pki.server.key}.items():
                cursor.execute(f"ALTER SYSTEM SET {name} = '{value}'")
            cursor.execute("ALTER SYSTEM SET ssl = on")
            cursor.execute("SELECT pg_reload_conf()")
            eventually(lambda: cursor.execute("SHOW ssl") or cursor.fetchone() == ("on",))
        fields = {"host": url.hostname, "port": url.port, "login": url.username, "password": url.password}
        yield {"conn_type": "postgres", "schema": "postgres", **fields}


@pytest.mark.parametrize(
    ("extra", "ca", "expected"),
    [
        ({"dbname": "crm"}, "ours", "postgres crm t"),
        ({"user": "etl", "password": "of-etl", "sslmode": "disable"}, "ours", "etl postgres f"),
        ({"sslmode": "require"}, "another", "postgres postgres t"),
        ({"sslmode": "require", "sslrootcert": "{ca}"}, "ours", "postgres postgres t"),
        ({"sslmode": "require", "sslrootcert": "{ca}"}, "another", UNTRUSTED),
        ({"sslrootcert": "system"}, "ours", "postgres postgres t"),
        ({"sslrootcert": "system"}, "another", UNTRUSTED),
    ],
)
def test_postgres(answers, postgres_fields, pki, monkeypatch, extra, ca, expected):
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    monkeypatch.setenv("SSL_CERT_FILE", str(pki.folder / f"{ca}.crt"))
    query = "SELECT concat_ws(' ', user, current_database(), ssl) FROM pg_stat_ssl WHERE pid = pg_backend_pid()"

    assert answers(PostgresHook, postgres_fields, extra, ca, query) == [expected, expected]


@pytest.fixture(scope="module")
def mysql_fields(pki):
    with mysql.running(pki.server) as fields:
        yield {**fields, "schema": "sys"}


@pytest.mark.parametrize(
    ("extra", "ca", "expected"),
    [
        ({"ssl_ca": "{ca}", "ssl_verify_cert": True}, "ours", "sys"),
        ({"ssl_ca": "{ca}", "ssl_verify_cert": True}, "another", UNTRUSTED),
        ({"ssl_ca": "{ca}", "ssl_verify_cert": True, "ssl_verify_identity": True}, "ours", "sys"),
        ({"ssl_ca": "{ca}", "ssl_verify_cert": True, "ssl_verify_identity": True}, "another", UNTRUSTED),
        ({"ssl_ca": "{ca}"}, "another", "sys"),
    ],
)
def test_mysql(answers, mysql_fields, extra, ca, expected):
    from airflow.providers.mysql.hooks.mysql import MySqlHook

    def hook(conn_id):
        return MySqlHook(mysql_conn_id=conn_id)

    extra = {"client": "mysql-connector-python", **extra}

    assert answers(hook, mysql_fields, extra, ca, "SELECT database()") == [expected, expected]


class Sts(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        key, region = re.search(r"Credential=(\w+)/\d+/([\w-]+)/", self.headers["Authorization"]).groups()
        self.server.asked.append({**asked, "key": key, "region": region})
        keys = "".join(f"<{name}>temporary</{name}>" for name in ("AccessKeyId", "SecretAccessKey", "SessionToken"))
        result = f"<Credentials>{keys}<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            f"<AssumeRoleResponse><AssumeRoleResult>{result}</AssumeRoleResult></AssumeRoleResponse>".encode()
        )


@pytest.fixture
def sts(pki):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki.server.certificate, pki.server.key)
    with HTTPServer(("127.0.0.1", 0), Sts) as server:
        server.socket, server.asked = tls.wrap_socket(server.socket, server_side=True), []
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def assume_role_with_s3a(pki, sts, **environment):
    """The host is always the stand-in's, so that nothing is sent to Amazon. Every other setting is ours."""
    given = job_credentials(["lake"])
    settings = {key.removeprefix("spark.hadoop."): value for key, value in given.spark_conf.items()}
    settings["fs.s3a.assumed.role.sts.endpoint"] = sts.host
    class_path = [*jars.jars(), Path(importlib.util.find_spec("pyspark").origin).parent / "jars" / "*"]
    environment |= {**given.secret_env, "AWS_EC2_METADATA_DISABLED": "true"}
    run_java("AssumeRole.java", class_path, pki.folder / "ours.jks", environment, *map("=".join, settings.items()))
    return sts.asked.pop()


def test_s3a_asks_for_the_role_as_the_hook_does(pki, sts, monkeypatch):
    from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook

    policy = json.dumps({"Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]})
    extra = {
        "session_kwargs": {"aws_access_key_id": "AKIAEXAMPLE", "aws_secret_access_key": "of-the-session"},
        "region_name": "eu-west-1",
        "role_arn": ROLE,
        "assume_role_kwargs": {"Policy": policy, "RoleSessionName": "etl", "DurationSeconds": 900, "ExternalId": "us"},
        "service_config": {"sts": {"endpoint_url": f"https://{sts.host}"}},
    }
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps({"conn_type": "aws", "extra": extra}))
    monkeypatch.setenv("AWS_CA_BUNDLE", str(pki.folder / "ours.crt"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    AwsBaseHook("lake", client_type="s3").get_session()
    (of_the_hook,) = sts.asked

    assert assume_role_with_s3a(pki, sts) == of_the_hook
    assert of_the_hook["Policy"] == policy


@pytest.mark.parametrize(
    ("extra", "environment", "region"),
    [
        ({"region_name": "eu-west-1"}, {}, "eu-west-1"),
        ({}, {"AWS_REGION": "eu-north-1"}, "eu-north-1"),
        ({}, {}, "us-east-1"),
    ],
)
def test_s3a_always_has_a_region_for_sts(pki, sts, monkeypatch, extra, environment, region):
    fields = {"conn_type": "aws", "login": "AKIAEXAMPLE", "password": "secret", "extra": {"role_arn": ROLE, **extra}}
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(fields))

    assert assume_role_with_s3a(pki, sts, **environment)["region"] == region
