"""Runs the function that its argument names. Where only time matters they sleep, so a busy machine changes little."""

import os
import re
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

MIB = 2**20
spark = SparkSession.builder.getOrCreate()


def consume(frame):
    frame.write.format("noop").mode("overwrite").save()


def slowly(frame, millis):
    return frame.selectExpr("*", f"reflect('java.lang.Thread', 'sleep', {millis}L) as slept")


def short():
    assert spark.range(100_000).selectExpr("id % 10 as key").groupBy("key").count().count() == 10


def python_arithmetic():
    def work(seed):
        end, count = time.monotonic() + 1.5, 0
        while time.monotonic() < end:
            count += sum(range(1000)) > 0
        return seed % 4, count

    assert spark.sparkContext.parallelize(range(32), 32).map(work).reduceByKey(max, 4).count() == 4


def join_and_aggregate():
    orders = spark.range(2_000_000, numPartitions=8).selectExpr("id % 300000 as customer", "id % 97 as amount").cache()
    customers = spark.range(300_000, numPartitions=4).selectExpr("id as customer", "id % 50 as region")
    assert len(orders.join(customers.hint("merge"), "customer").groupBy("region").sum("amount").collect()) == 50
    assert orders.distinct().count() > 0


def needs_some_memory():
    """More than the least heap that is advised, and more for Python than that heap's default overhead."""

    def load_model(rows):
        blocks = [bytearray(b"x") * (10 * MIB) for _ in range(90)]
        time.sleep(7)
        return [len(blocks)]

    spark.range(1, numPartitions=1).selectExpr("size(array_repeat(id, 140000000))").first()
    spark.sparkContext.parallelize([1], 1).mapPartitions(load_model).collect()


def makes_garbage():
    end = time.monotonic() + 45
    while time.monotonic() < end:
        consume(spark.range(20_000_000, numPartitions=20).selectExpr("concat(id, '-', id, '-', id)"))


def outgrows_the_heap():
    spark.range(1, numPartitions=1).selectExpr("size(array_repeat(id, 68000000))").first()


def fills_the_drivers_pod():
    """Resident sizes count libraries that the kernel can drop, so this gets to the limit without being killed."""

    def resident_mib():
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in (os.getpid(), os.getppid()))
        return sum(int(re.search(r"VmRSS:\s+(\d+)", status)[1]) for status in statuses) // 1024

    blocks = []
    while resident_mib() < 512 + 384 - 30:
        blocks.append(bytearray(b"x") * MIB)
    spark.stop()


def one_partition():
    consume(slowly(spark.range(40, numPartitions=1), 1000))


def one_frequent_key():
    rows = spark.range(500, numPartitions=2).selectExpr("if(id < 420, 0, id) as key")
    consume(slowly(rows.repartition(16, "key"), 100))


def large_sort():
    rows = spark.range(8_000_000, numPartitions=4).selectExpr(
        "xxhash64(id) as key", *(f"xxhash64(id, {n})" for n in range(15))
    )
    consume(rows.repartition("key").sortWithinPartitions("key"))


def tiny_groups():
    spark.range(100_000, numPartitions=2).selectExpr("id % 20000 as key").groupBy("key").count().collect()


def many_live_objects():
    consume(spark.range(40, numPartitions=4).selectExpr("size(transform(sequence(id, id + 3500000), x -> string(x)))"))


globals()[sys.argv[1]]()
spark.stop()
