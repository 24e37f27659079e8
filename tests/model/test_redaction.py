import pytest

from airflow_spark_lifecycle.model.redaction import redact, secrets_in


@pytest.mark.parametrize(
    "spec",
    [
        {"sparkConf": {"spark.hadoop.fs.s3a.secret.key": "hunter2"}},
        {"hadoopConf": {"fs.azure.account.key.store": "hunter2"}},
        {"driver": {"env": [{"name": "DB_PASSWORD", "value": "hunter2"}]}},
        {"arguments": ["--password", "hunter2"]},
        {"arguments": ["--token=hunter2"]},
        {"arguments": ["postgresql://etl:hunter2@db/sales"]},
        {"driver": {"javaOptions": "-Xss4m -Djdbc.password=hunter2 -Dx=y"}},
    ],
)
def test_finds_a_secret(spec):
    assert secrets_in(spec) == ("hunter2",)


def test_the_name_of_a_secret_is_no_secret():
    spec = {
        "volumes": [{"secret": {"secretName": "warehouse"}}],
        "sparkConf": {
            "spark.kubernetes.driver.secrets.warehouse": "/mounted",
            "spark.kubernetes.container.image.pullSecrets": "registry",
        },
    }

    assert secrets_in(spec) == ()


def test_masks_what_only_looks_like_a_secret():
    assert redact("jdbc:x://u:pw@h/db?password=abc&ssl=1") == "jdbc:x://u:***@h/db?password=***&ssl=1"
