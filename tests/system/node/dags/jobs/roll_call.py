import answer
from pyspark import SparkContext

with SparkContext() as context:
    # A barrier stage starts all its tasks at once, and an executor has room for one.
    for line in context.parallelize([0, 1], 2).barrier().mapPartitions(answer.present).collect():
        print(line)
