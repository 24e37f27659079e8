"""Needs three executors, and then one for so long that Spark dismisses the others."""

import time

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
spark.sparkContext.parallelize([10] * 9, 9).foreach(time.sleep)
spark.sparkContext.parallelize([25], 1).foreach(time.sleep)
spark.stop()
