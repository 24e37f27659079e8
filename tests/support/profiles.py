"""A profile, as a team would write it."""

from airflow_spark_lifecycle import SparkProfile

SPOT, GPU = {"key": "spot", "operator": "Exists"}, {"key": "gpu", "value": "a100"}
TEAM = SparkProfile(
    image="team:1",
    service_account="team",
    image_pull_secrets=["registry"],
    conf={"spark.sql.shuffle.partitions": 8, "spark.driver.memory": "2g"},
    env_vars={"TZ": "UTC", "STAGE": "prod"},
    labels={"team": "data", "tier": "batch"},
    annotations={"owner": "data", "cost": "42"},
    node_selector={"pool": "spark", "arch": "arm"},
    tolerations=[SPOT, GPU],
    priority_class_name="batch",
)
