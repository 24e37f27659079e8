"""What a job is given for an Airflow connection. tests/system/pipeline tries it on real servers."""

import json

import pytest

from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.hooks.job_secrets import job_credentials

S3A = "spark.hadoop.fs.s3a."
KEYS = {"conn_type": "aws", "login": "AKIAEXAMPLE", "password": "wJalr/K7+secret"}
DATABASE = {"host": "db", "login": "report", "password": "p@ss word&1", "schema": "sales"}


@pytest.fixture
def credentials(monkeypatch):
    def of(**connections):
        for conn_id, fields in connections.items():
            monkeypatch.setenv(
                f"AIRFLOW_CONN_{conn_id.upper()}", fields if isinstance(fields, str) else json.dumps(fields)
            )
        return job_credentials(list(connections))

    return of


def provider(given, key="aws.credentials.provider"):
    return given.spark_conf[S3A + key].rpartition(".")[2]


def setting(given, key):
    return given.secret_env[given.spark_conf[S3A + key].removeprefix("${env.").removesuffix("}")]


def for_bucket(name):
    return {"service_config": {"s3": {"bucket_name": name}}}


def with_role(sts_url):
    return {"role_arn": "arn:aws:iam::1:role/etl", "service_config": {"sts": {"endpoint_url": sts_url}}}


def test_an_aws_connection_sets_up_s3a_by_reference(credentials):
    extra = {"aws_session_token": "FwoGZXIvYXdz", "region_name": "eu-west-1", "endpoint_url": "http://s3.test:9000"}

    given = credentials(lake={**KEYS, "extra": extra})

    assert given.secret_env == {
        "LAKE_ACCESS_KEY_ID": "AKIAEXAMPLE",
        "LAKE_SECRET_ACCESS_KEY": "wJalr/K7+secret",
        "LAKE_SESSION_TOKEN": "FwoGZXIvYXdz",
        "LAKE_REGION": "eu-west-1",
        "LAKE_ENDPOINT_URL": "http://s3.test:9000",
    }
    assert given.spark_conf == {
        S3A + "access.key": "${env.LAKE_ACCESS_KEY_ID}",
        S3A + "secret.key": "${env.LAKE_SECRET_ACCESS_KEY}",
        S3A + "session.token": "${env.LAKE_SESSION_TOKEN}",
        S3A + "endpoint.region": "${env.LAKE_REGION}",
        S3A + "endpoint": "${env.LAKE_ENDPOINT_URL}",
        S3A + "path.style.access": "true",
        S3A + "aws.credentials.provider": "org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider",
    }
    assert set(given.secrets) == {"AKIAEXAMPLE", "wJalr/K7+secret", "wJalr%2FK7%2Bsecret", "FwoGZXIvYXdz"}
    assert not any(value in repr(given) for value in given.secret_env.values())


def test_the_other_spellings_of_an_aws_connection(credentials):
    extra = {
        "aws_access_key_id": "AKIAEXAMPLE",
        "aws_secret_access_key": "in-the-extra",
        "endpoint_url": "http://all.test",
        "service_config": {"s3": {"endpoint_url": "http://s3.test", "bucket_name": "logs"}},
        "config_kwargs": {"s3": {"addressing_style": "virtual"}},
    }

    given = credentials(lake={"conn_type": "aws", "extra": extra})

    assert list(given.secret_env.values()) == ["AKIAEXAMPLE", "in-the-extra", "http://s3.test"]
    assert given.spark_conf[S3A + "path.style.access"] == "false"
    assert provider(given) == "SimpleAWSCredentialsProvider"
    assert "in-the-extra" in given.secrets


def test_with_no_keys_the_pod_keeps_its_own_identity(credentials):
    given = credentials(lake="aws://?region_name=eu-west-1")

    assert given.spark_conf == {S3A + "endpoint.region": "${env.LAKE_REGION}"}


@pytest.mark.parametrize("fields", [{"conn_type": "aws"}, KEYS])
def test_an_unsigned_connection_is_anonymous(credentials, fields):
    given = credentials(lake={**fields, "extra": {"config_kwargs": {"signature_version": "unsigned"}}})

    assert provider(given) == "AnonymousAWSCredentialsProvider"


def test_a_role_is_assumed_with_the_keys(credentials):
    given = credentials(lake={**KEYS, "extra": with_role("https://sts.test:8443/")})

    assert provider(given) == "AssumedRoleCredentialProvider"
    assert provider(given, "assumed.role.credentials.provider") == "SimpleAWSCredentialsProvider"
    assert given.spark_conf[S3A + "assumed.role.arn"] == "${env.LAKE_ROLE_ARN}"
    assert given.secret_env["LAKE_STS_HOST"] == "sts.test:8443"


@pytest.mark.parametrize(
    ("extra", "host", "region"),
    [
        ({"region_name": "eu-west-1"}, "sts.eu-west-1.amazonaws.com", "eu-west-1"),
        (
            {"region_name": "eu-west-1", **with_role("https://sts.amazonaws.com")},
            "sts.eu-west-1.amazonaws.com",
            "eu-west-1",
        ),
        (with_role("https://sts.us-west-2.amazonaws.com"), "sts.us-west-2.amazonaws.com", "us-west-2"),
        (
            {"region_name": "cn-north-1", "role_arn": "arn:aws-cn:iam::1:role/etl"},
            "sts.cn-north-1.amazonaws.com.cn",
            "cn-north-1",
        ),
    ],
)
def test_a_role_is_assumed_in_a_region(credentials, extra, host, region):
    given = credentials(lake={**KEYS, "extra": {"role_arn": "arn:aws:iam::1:role/etl", **extra}})

    assert setting(given, "assumed.role.sts.endpoint") == host
    assert setting(given, "assumed.role.sts.endpoint.region") == region


def test_a_role_keeps_its_restrictions(credentials):
    policy = json.dumps({"Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]})
    session = {"Policy": policy, "RoleSessionName": "nightly", "DurationSeconds": 900}

    given = credentials(lake={**KEYS, "extra": {"role_arn": "arn", "assume_role_kwargs": session}})

    assert setting(given, "assumed.role.policy") == policy
    assert setting(given, "assumed.role.session.name") == "nightly"
    assert setting(given, "assumed.role.session.duration") == "900"


def test_keys_in_session_kwargs_are_used(credentials):
    keys = {"aws_access_key_id": "AKIAEXAMPLE", "aws_secret_access_key": "of-the-session", "aws_session_token": "Fwo"}

    given = credentials(lake={"conn_type": "aws", "extra": {"session_kwargs": keys}})

    assert [setting(given, key) for key in ("access.key", "secret.key", "session.token")] == list(keys.values())
    assert provider(given) == "TemporaryAWSCredentialsProvider"
    assert "of-the-session" in given.secrets


def test_the_type_s3_sets_up_s3a_and_still_gives_its_fields(credentials):
    extra = {"endpoint_url": "http://minio:9000", "verify": False, "service_config": {"sqs": {"endpoint_url": "x"}}}

    given = credentials(lake={**KEYS, "conn_type": "s3", "host": "minio", "extra": extra})

    assert setting(given, "endpoint") == "http://minio:9000"
    assert setting(given, "access.key") == given.secret_env["LAKE_LOGIN"]


def test_of_two_aws_connections_each_is_for_its_bucket(credentials):
    given = credentials(raw={**KEYS, "extra": for_bucket("in")}, lake={**KEYS, "extra": for_bucket("out")})

    assert given.spark_conf[S3A + "bucket.in.secret.key"] == "${env.RAW_SECRET_ACCESS_KEY}"
    assert given.spark_conf[S3A + "bucket.out.secret.key"] == "${env.LAKE_SECRET_ACCESS_KEY}"
    assert all(key.startswith(S3A + "bucket.") for key in given.spark_conf)


def test_a_database_gives_a_url_a_user_and_a_password(credentials):
    given = credentials(warehouse="postgresql://report:p%40ss%20word@db:6432/sales?sslmode=require&cursor=dictcursor")

    assert given.secret_env == {
        "WAREHOUSE_JDBC_URL": "jdbc:postgresql://db:6432/sales?sslmode=require",
        "WAREHOUSE_USER": "report",
        "WAREHOUSE_PASSWORD": "p@ss word",
    }
    assert given.secrets == ("p%40ss%20word", "p@ss word")
    assert given.spark_conf == {}


@pytest.mark.parametrize(
    ("conn_type", "fields", "url"),
    [
        ("postgres", {"schema": "a b/c?user=é+"}, "postgresql://db:5432/a%20b%2Fc%3Fuser%3D%C3%A9%2B"),
        ("postgres", {"host": "::1", "schema": None}, "postgresql://[::1]:5432/"),
        ("postgres", {"extra": {"options": "-c a=b&c"}}, "postgresql://db:5432/sales?options=-c%20a%3Db%26c"),
        ("redshift", {}, "redshift://db:5439/sales"),
        ("mysql", {"extra": {"ssl_mode": "REQUIRED"}}, "mysql://db:3306/sales?sslMode=REQUIRED"),
        ("mysql", {"extra": {"ssl": {"ca": "/ca.pem"}}}, "mysql://db:3306/sales?sslMode=VERIFY_CA"),
        ("mssql", {"schema": "a};user=b"}, "sqlserver://db:1433;databaseName={a}};user=b}"),
        ("oracle", {"schema": "REPORT", "extra": {"service_name": "orders"}}, "oracle:thin:@//db:1521/orders"),
        ("oracle", {"extra": {"sid": "XE"}}, "oracle:thin:@db:1521:XE"),
        ("trino", {"extra": {"protocol": "https", "catalog": "ice"}}, "trino://db:443/ice/sales?SSL=true"),
        ("postgres", {"extra": {"dbname": "crm", "host": "db2", "port": 6432}}, "postgresql://db2:6432/crm"),
        ("postgres", {"extra": {"iam": False, "keepalives_idle": 30, "sslcrl": ""}}, "postgresql://db:5432/sales"),
        (
            "postgres",
            {"extra": {"sslmode": "require", "sslrootcert": "ca"}},
            "postgresql://db:5432/sales?sslmode=verify-ca&sslrootcert=ca",
        ),
        (
            "postgres",
            {"extra": {"sslrootcert": "system"}},
            "postgresql://db:5432/sales?sslmode=verify-full&sslfactory=org.postgresql.ssl.DefaultJavaSSLFactory",
        ),
        ("postgresql+psycopg2", {}, "postgresql://db:5432/sales"),
        ("redshift", {"extra": {"database": "crm", "ssl": False}}, "redshift://db:5439/crm?ssl=false"),
        ("mysql", {"extra": {"ssl": '{"ca": "/ca.pem"}'}}, "mysql://db:3306/sales?sslMode=VERIFY_CA"),
        ("mysql", {"extra": {"ssl_verify_cert": True}}, "mysql://db:3306/sales?sslMode=VERIFY_CA"),
        (
            "mysql",
            {"extra": {"ssl_mode": "REQUIRED", "ssl_verify_identity": "True"}},
            "mysql://db:3306/sales?sslMode=VERIFY_IDENTITY",
        ),
        ("mysql", {"extra": {"ssl_verify_cert": "false", "charset": "utf8"}}, "mysql://db:3306/sales"),
        ("mssql+pymssql", {}, "sqlserver://db:1433;databaseName={sales}"),
        (
            "mssql",
            {"schema": None, "extra": {"TrustServerCertificate": "Yes", "Encrypt": "yes", "read_only": True}},
            "sqlserver://db:1433;encrypt={true};trustServerCertificate={true};applicationIntent={ReadOnly}",
        ),
        ("mssql", {"schema": None, "extra": {"encryption": "require"}}, "sqlserver://db:1433;encrypt={true}"),
        (
            "trino",
            {"extra": {"protocol": "https", "verify": False}},
            "trino://db:443/hive/sales?SSL=true&SSLVerification=NONE",
        ),
        (
            "trino",
            {"extra": {"protocol": "https", "verify": "ca.pem"}},
            "trino://db:443/hive/sales?SSL=true&SSLTrustStorePath=ca.pem",
        ),
        ("jdbc", {"host": "jdbc:db2://db:50000/sales"}, "db2://db:50000/sales"),
    ],
)
def test_the_url_of_each_database(credentials, conn_type, fields, url):
    given = credentials(db={"conn_type": conn_type, **DATABASE, **fields})

    assert given.secret_env["DB_JDBC_URL"] == f"jdbc:{url}"


def test_a_user_in_the_extra_wins_as_in_airflows_hook(credentials):
    given = credentials(db={"conn_type": "postgres", **DATABASE, "extra": {"user": "etl", "password": " hunter22"}})

    assert (given.secret_env["DB_USER"], given.secret_env["DB_PASSWORD"]) == ("etl", " hunter22")
    assert {" hunter22", DATABASE["password"]} <= set(given.secrets)


def test_trinos_token_is_carried_and_masked(credentials):
    extra = {"protocol": "https", "auth": "jwt", "jwt__token": "eyJh.eyJz.c2ln"}

    given = credentials(db={"conn_type": "trino", "host": "db", "extra": extra})

    assert given.secret_env["DB_JDBC_URL"] == "jdbc:trino://db:443/hive?SSL=true&accessToken=eyJh.eyJz.c2ln"
    assert given.secrets == ("eyJh.eyJz.c2ln",)


def test_a_password_inside_a_url_is_masked(credentials):
    given = credentials(db={"conn_type": "jdbc", "host": "jdbc:x://db/sales?password=hunter22"})

    assert given.secrets == ("hunter22",)


def test_any_other_connection_gives_its_fields(credentials):
    extra = {"api_key": "k-123456", "team": "finance"}

    given = credentials(**{"3rd-party.api": {"conn_type": "http", **DATABASE, "port": 443, "extra": extra}})

    assert given.secret_env == {
        "_3RD_PARTY_API_HOST": "db",
        "_3RD_PARTY_API_PORT": "443",
        "_3RD_PARTY_API_SCHEMA": "sales",
        "_3RD_PARTY_API_LOGIN": "report",
        "_3RD_PARTY_API_PASSWORD": "p@ss word&1",
        "_3RD_PARTY_API_EXTRA": json.dumps(extra),
    }
    assert set(given.secrets) == {"k-123456", "p@ss word&1", "p%40ss%20word%261"}


POSTGRES = {"conn_type": "postgres", **DATABASE}


@pytest.mark.parametrize(
    ("connections", "problem"),
    [
        ({"a": {**KEYS, "login": None}}, "both an access key id"),
        ({"a": {"conn_type": "aws", "extra": {"role_arn": "arn"}}}, "role_arn and no keys"),
        ({"a": {"conn_type": "aws", "extra": {"profile_name": "etl"}}}, "profile_name and no keys"),
        ({"a": {**KEYS, "extra": {"role_arn": "arn", "assume_role_method": "saml"}}}, "assume_role_method"),
        ({"a": {**KEYS, "extra": with_role("http://sts.test")}}, "must be https://host"),
        ({"a": {**KEYS, "password": "wJalr${user.name}"}}, "Hadoop would take for a variable"),
        ({"a": {**KEYS, "extra": {"region_name": ["x"]}}}, "region_name in its extra must be a string"),
        ({"b": {**KEYS, "extra": for_bucket("x")}, "a": KEYS}, "must name its bucket"),
        ({"b": {**KEYS, "extra": for_bucket("x")}, "a": {**KEYS, "extra": for_bucket("x")}}, "same bucket as 'b'"),
        ({"a": {**POSTGRES, "host": None}}, "no host"),
        ({"a": {**POSTGRES, "host": "db/x?password=wJalr"}}, "one name or address"),
        ({"a": {**POSTGRES, "extra": {"iam": True}}}, "IAM"),
        ({"a": {**POSTGRES, "password": "wJalr\0"}}, "NUL"),
        ({"a": {**DATABASE, "conn_type": "jdbc"}}, "whole URL"),
        ({"a": {**DATABASE, "conn_type": "oracle", "schema": "x?y"}}, "plain service_name"),
        ({"a": {**KEYS, "host": "http://minio:9000"}}, "host.*endpoint_url"),
        ({"a": {**KEYS, "conn_type": "generic", "extra": {"endpoint_url": "http://minio"}}}, "endpoint_url.*aws"),
        ({"a": {**KEYS, "extra": {"verify": False}}}, "verify.*trust store"),
        ({"a": {**KEYS, "extra": {"verify": "/wJalr.pem", "endpoint_url": "https://minio"}}}, "verify"),
        ({"a": {**KEYS, "extra": {"role_arn": "arn", "region_name": "wJalr/"}}}, "region_name"),
        ({"a": {**KEYS, "extra": {"assume_role_kwargs": {"PolicyArns": ["wJalr"]}}}}, "assume_role_kwargs.PolicyArns"),
        ({"a": {**KEYS, "extra": {"config_kwargs": {"proxies": {"https": "wJalr"}}}}}, "config_kwargs.proxies"),
        ({"a": {**KEYS, "extra": {"config_kwargs.signature_version": "unsigned"}}}, "signature_version"),
        ({"a": {**KEYS, "extra": {"service_config": {"s3": {"endpoint": "wJalr"}}}}}, "service_config.s3.endpoint"),
        ({"a": {**POSTGRES, "extra": {"sslcrl": "wJalr", "hostaddr": "::1"}}}, "hostaddr, sslcrl.*type jdbc"),
        ({"a": {**POSTGRES, "extra": {"channel_binding": "require"}}}, "channel_binding"),
        ({"a": {**POSTGRES, "extra": {"port": "1/wJalr"}}}, "port"),
        ({"a": {**DATABASE, "conn_type": "mysql", "extra": {"ssl": {"ca": "a", "cert": "wJalr"}}}}, "ssl.cert"),
        ({"a": {**DATABASE, "conn_type": "mysql", "extra": {"ssl": '{"cert": "wJalr"}'}}}, "ssl"),
        ({"a": {**DATABASE, "conn_type": "mssql", "extra": {"Encrypt": "wJalr"}}}, "encrypt"),
        ({"a": {**DATABASE, "conn_type": "trino", "extra": {"auth": "kerberos"}}}, "auth"),
        ({"a": {**DATABASE, "conn_type": "trino", "extra": {"auth": "jwt"}}}, "jwt__token"),
        ({"a": {**DATABASE, "conn_type": "oracle", "extra": {"service_name": "orders"}}}, "CURRENT_SCHEMA"),
        ({"a-b": POSTGRES, "a_b": POSTGRES}, "A_B_JDBC_URL, and so does the connection 'a-b'"),
        ({"spark": POSTGRES}, "SPARK_USER, and so does Spark itself"),
    ],
)
def test_what_cannot_be_carried_is_refused_by_name(credentials, connections, problem):
    with pytest.raises(ManifestError, match=f"^The connection '{list(connections)[-1]}' .*{problem}") as raised:
        credentials(**connections)

    assert "wJalr" not in str(raised.value)


@pytest.mark.parametrize("conn_type", ["aws", "jdbc", "mssql", "mysql", "oracle", "postgres", "redshift", "trino"])
def test_a_key_that_we_have_never_heard_of_is_refused(credentials, conn_type):
    with pytest.raises(ManifestError, match="brand_new"):
        credentials(a={"conn_type": conn_type, **DATABASE, "extra": {"brand_new": False}})


@pytest.mark.parametrize("conn_ids", ["lake", [""], [None], {"lake": "x"}])
def test_connections_is_a_list_of_ids(conn_ids):
    with pytest.raises(ManifestError, match="list of connection ids"):
        job_credentials(conn_ids)


def test_an_id_may_be_listed_twice(credentials):
    once = credentials(lake=KEYS)

    assert job_credentials(["lake", "lake"]) == once
    assert job_credentials(None) == job_credentials([])
