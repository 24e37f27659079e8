from airflow_spark_lifecycle import SparkApplicationOperator


class TeamOperator(SparkApplicationOperator):
    pass
