"""The Apache Spark Kubernetes operator: `spark.apache.org`."""
