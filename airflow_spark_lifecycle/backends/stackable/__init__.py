"""The Stackable operator for Apache Spark: `spark.stackable.tech`."""
