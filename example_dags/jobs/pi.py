"""Estimates Pi from random points in a square."""

import sys

from pyspark.sql import SparkSession
from pyspark.sql.functions import rand

points = int(sys.argv[1])
spark = SparkSession.builder.getOrCreate()
inside = spark.range(points, numPartitions=4).where(rand() ** 2 + rand() ** 2 < 1).count()
print(f"Pi is roughly {4 * inside / points}")
spark.stop()
