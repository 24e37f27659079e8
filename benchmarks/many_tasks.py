"""The listener's hard case: a Spark job of many tiny tasks. Its result says where its CPU time went."""

import json
import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession

# The listener's queue and its printer, and the threads that read the memory for it.
THREADS = ("spark-listener-group-shared", "spark-lifecycle", "executor-metrics-poller", "driver-heartbeater")


def jvm_cpu_seconds():
    """Its own, and that of its children that have ended. Spark starts some to read the memory."""
    ticks = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[11:15]
    user, system, *children = (int(each) / os.sysconf("SC_CLK_TCK") for each in ticks)
    return user + system, sum(children)


_, launcher = jvm_cpu_seconds()
stages, tasks = map(int, sys.argv[1:])
spark = SparkSession.builder.getOrCreate()
for _ in range(stages):
    spark.range(0, 1000 * tasks, 1, tasks).write.format("noop").mode("overwrite").save()
spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()

java, new_array = spark._jvm.java, spark.sparkContext._gateway.new_array


def cpu_seconds_of(thread):
    """By reflection, since Java lets Py4J call only the bean's interface."""
    methods = java.lang.Class.forName("java.lang.management.ThreadMXBean").getMethods()
    method = next(each for each in methods if each.getName() == "getThreadCpuTime")
    arguments = new_array(java.lang.Object, 1)
    arguments[0] = thread.getId()
    return method.invoke(java.lang.management.ManagementFactory.getThreadMXBean(), arguments) / 1e9


own, children = jvm_cpu_seconds()
threads = {each.getName(): each for each in java.lang.Thread.getAllStackTraces().keySet().toArray()}
measuring = {name: cpu_seconds_of(thread) for name, thread in threads.items() if name.startswith(THREADS)}
spark.stop()
figures = {"cpu_seconds": own + children - launcher, "threads": measuring, "children": children - launcher}
Path("/dev/termination-log").write_text(json.dumps(figures))
