"""Does what it can to get in the listener's way."""

import os

from pyspark import SparkContext, TaskContext
from pyspark.sql import SparkSession


def fail_once(number):
    if TaskContext.get().attemptNumber() == 0 and number == 0:
        raise ValueError("once")


spark = SparkSession.builder.getOrCreate()
spark.sparkContext.setLogLevel("OFF")
java = spark.sparkContext._jvm.java
java.lang.System.setOut(java.io.PrintStream(java.io.ByteArrayOutputStream()))
spark.conf.set("spark.sql.shuffle.partitions", 3)
spark.range(100, numPartitions=2).repartition("id").collect()
spark.stop()

again = SparkContext()
again.setLocalProperty("callSite.short", 'säve "all"\n\\ 🙂')
numbers = again.parallelize(range(4), 4)
# The Java RDD, since Python's own actions name their stages themselves.
numbers.map(fail_once)._jrdd.count()
again.stop()

# Spark has long stopped, and this line has no end.
os.write(1, b"later\n" * 1000 + b"unfinished")
