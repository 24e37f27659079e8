"""Each kind of aws connection, with the S3A of the installed PySpark and a server that checks signatures.

Spark runs in local mode here, so another PySpark can be tried by putting it on PYTHONPATH.
"""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from airflow_spark_lifecycle.hooks.job_secrets import job_credentials
from airflow_spark_lifecycle.sandbox import tools
from tests.system.node.cluster.machine import run
from tests.system.node.cluster.software import conda_programs
from tests.system.pipeline.jars import QUICK_START, jars
from tests.system.pipeline.servers import ROLE, S3_URL, STS_URL

pytestmark = pytest.mark.timeout(1200)

WRITE_TO_EACH_BUCKET = """
import json, sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[1]").config(map=json.loads(sys.argv[1])).getOrCreate()
answers = {}
for bucket in sys.argv[2:]:
    try:
        spark.range(3).write.parquet(f"s3a://{bucket}/s3a", mode="overwrite")
        answers[bucket] = spark.read.parquet(f"s3a://{bucket}/s3a").count()
    except Exception as error:
        answers[bucket] = "denied" if "AccessDeniedException" in str(error) else str(error)[:1500]
print(json.dumps(answers))
"""


@pytest.fixture
def rows_written(node, monkeypatch, tmp_path):
    store = tmp_path / "trusted.jks"
    options = ["-noprompt", "-storetype", "JKS", "-storepass", "public", "-keystore", store]
    run(tools.java_home() / "bin" / "keytool", "-importcert", *options, "-file", node.folder / "pki" / "ca.crt")

    def with_connections(connections, buckets):
        for conn_id, fields in connections.items():
            monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(fields))
        given = job_credentials(list(connections))
        conf = {**given.spark_conf, "spark.driver.extraClassPath": os.pathsep.join(map(str, jars()))}
        environment = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
        environment |= {"JAVA_HOME": str(tools.java_home()), "SPARK_LOCAL_IP": "127.0.0.1", **given.secret_env}
        environment["SPARK_SUBMIT_OPTS"] = f"{QUICK_START} -Djavax.net.ssl.trustStore={store}"
        command = [*node.in_network, sys.executable, "-c", WRITE_TO_EACH_BUCKET, json.dumps(conf), *buckets]
        done = subprocess.run(command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True)
        return json.loads(done.stdout.splitlines()[-1])

    return with_connections


def temporary_keys(node, data):
    curl = [*node.in_network, conda_programs("curl", ["curl"]) / "curl", "--silent", "--fail", "--noproxy", "*"]
    signed = ["--aws-sigv4", "aws:amz:eu-west-1:sts", "--user", ":".join(data.keys["broker"])]
    request = f"Action=AssumeRole&RoleArn={ROLE}&RoleSessionName=test&Version=2011-06-15"
    answer = ElementTree.fromstring(run(*curl, *signed, "--data", request, S3_URL))
    return [answer.findtext(f".//{{*}}{name}") for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]


def test_a_connection_opens_only_what_its_keys_allow(rows_written, data):
    assert rows_written({"lake": data.lake()}, ["lake", "archive"]) == {"lake": 3, "archive": "denied"}


def test_keys_a_role_and_a_session_token_each_open_their_bucket(rows_written, node, data):
    def naming(bucket, **services):
        return {"service_config": {"s3": {"bucket_name": bucket}, **services}}

    key, secret, token = temporary_keys(node, data)
    connections = {
        "archive": data.lake("archive", **naming("archive")),
        "role": data.lake("broker", role_arn=ROLE, **naming("by-role", sts={"endpoint_url": STS_URL})),
        "token": {**data.lake(aws_session_token=token, **naming("by-token")), "login": key, "password": secret},
        "wrong": {**data.lake(**naming("lake")), "password": "not the secret key"},
    }

    written = rows_written(connections, ["archive", "by-role", "by-token", "lake"])

    assert written == {"archive": 3, "by-role": 3, "by-token": 3, "lake": "denied"}
