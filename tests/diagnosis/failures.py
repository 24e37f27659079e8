"""The failing jobs that have a capture: for each, the arguments of `SparkNativeOperator`."""

LOCAL = {"spark.master": "local[1]"}
JSON_LOG = {"spark.log.structuredLogging.enabled": True}
RETRIES = {"spark.task.maxFailures": 4}
LARGE_BUFFERS = {"spark.executor.extraJavaOptions": "-XX:MaxDirectMemorySize=3g -XX:TieredStopAtLevel=1"}
SMALL_DISK = {
    "spark.kubernetes.executor.volumes.emptyDir.spark-local-dir-1.mount.path": "/scratch",
    "spark.kubernetes.executor.volumes.emptyDir.spark-local-dir-1.options.sizeLimit": "20Mi",
}
NO_SUCH_NODE = {"spark.kubernetes.executor.node.selector.disk": "ssd"}
NO_SUCH_IMAGE = {
    "spark.kubernetes.executor.container.image": "node.test/spark:typo",
    "spark.kubernetes.container.image.pullPolicy": "Never",
}
BAD_JAVA_OPTION = {"spark.executor.extraJavaOptions": "-javaagent:/opt/agents/metrics.jar"}
HASTY_BROADCAST = {"spark.sql.broadcastTimeout": 1, "spark.sql.adaptive.enabled": False}


def job(application, *confs, **arguments):
    conf = {key: value for each in confs for key, value in each.items()}
    return {"application": application, "conf": conf, **arguments}


FAILURES = {
    "syntax-error": job("syntax_error.py.txt"),
    "handled-then-exit": job("handled_then_exit.py"),
    "alarming-data": job("alarming_data.py"),
    "chained": job("chained.py"),
    "driver-overhead": job("driver_overhead.py"),
    "missing-script": job("local:///opt/jobs/nightly.py"),
    "missing-class": job("Totals.java", java_class="com.example.Total"),
    "missing-class-json": job("Totals.java", JSON_LOG, java_class="com.example.Total"),
    "java-main": job("Totals.java", java_class="Totals"),
    "forbidden": job("count.py", service_account="default"),
    "udf-error": job("udf_error.py", executor_cores=2),
    "module-on-driver-only": job("module_on_driver_only.py"),
    "executor-overhead": job("Buffers.java", LARGE_BUFFERS, java_class="Buffers", application_args=["tasks"]),
    "executor-evicted": job("fill_disk.py", SMALL_DISK),
    "survived-heap": job("survived_heap.py", RETRIES),
    "executor-failures": job("executor_heap.py", {"spark.task.maxFailures": 20, "spark.executor.maxNumFailures": 1}),
    "executor-heap": job("executor_heap.py"),
    "executor-heap-json": job("executor_heap.py", JSON_LOG),
    "worker-crash": job("worker_crash.py"),
    "java-task": job("Totals.java", java_class="Totals", application_args=["tasks"]),
    "driver-heap": job("driver_heap.py", LOCAL),
    "handled-heap-then-exit": job("handled_heap_then_exit.py", LOCAL),
    "unknown-column": job("unknown_column.py", LOCAL),
    "jdbc-no-driver": job("jdbc.py", LOCAL),
    "jdbc-driver-class": job("jdbc.py", LOCAL, application_args=["org.postgresql.Driver"]),
    "large-result": job("large_result.py", LOCAL, {"spark.driver.maxResultSize": "1m"}),
    "python-memory": job("python_memory.py"),
    "driver-direct-memory": job("Buffers.java", java_class="Buffers"),
    "executor-direct-memory": job("Buffers.java", java_class="Buffers", application_args=["tasks"]),
    "missing-module": job("missing_module.py"),
    "bad-cast": job("bad_cast.py", LOCAL),
    "corrupt-file": job("corrupt_file.py", LOCAL),
    "udf-chain": job("udf_chain.py", LOCAL),
    "large-broadcast": job("large_broadcast.py", LOCAL),
    "missing-path": job("missing_path.py", LOCAL),
    "logged-in-main": job("logged_in_main.py", LOCAL),
    "thread-pool": job("thread_pool.py"),
    "unpicklable": job("unpicklable.py", LOCAL),
    "bad-sql": job("bad_sql.py", LOCAL),
    "stream": job("stream.py", LOCAL),
    "worker-memory": job("worker_memory.py"),
    "executor-crash": job("count.py", BAD_JAVA_OPTION),
    "existing-output": job("existing_output.py", LOCAL),
    "read-only-output": job("read_only_output.py", LOCAL),
    "no-pandas": job("to_pandas.py", LOCAL),
    "bad-json": job("bad_json.py", LOCAL),
    "long-lineage": job("long_lineage.py", LOCAL),
    "slow-broadcast": job("slow_broadcast.py", LOCAL, HASTY_BROADCAST),
    "large-task": job("large_task.py", {"spark.rpc.message.maxSize": 1}),
    "driver-segfault": job("segfault.py"),
    "executor-segfault": job("Native.java", java_class="Native"),
    "other-python": job("other_python.py"),
}

# These never end by themselves. Each is captured once its log or an executor's pod shows the text.
STALLS = {
    "unschedulable": (job("count.py", NO_SUCH_NODE), "Unschedulable"),
    "bad-image": (job("count.py", NO_SUCH_IMAGE), "ErrImageNeverPull"),
    "quota": (job("count.py"), "Received status"),
    "quota-json": (job("count.py", JSON_LOG), "Received status"),
    "lasting-thread": (job("lasting_thread.py"), "Successfully stopped"),
    # With a BASH_ENV of its own the driver doesn't get our exit hook.
    "python-throws": (job("lasting_thread.py", application_args=["throw"], env_vars={"BASH_ENV": ""}), "ValueError: "),
    "java-throws": (job("Pool.java", JSON_LOG, java_class="Pool"), "SparkSubmit.main("),
}
WITH_ROOM_FOR_ONE_POD = ("quota", "quota-json")
