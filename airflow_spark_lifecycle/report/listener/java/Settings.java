package airflow_spark_lifecycle;

import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.regex.Pattern;
import org.apache.spark.SparkConf;

/** The properties that advice needs. Each is a size, a number or a single word. */
final class Settings {
    private static final String[] KEYS = {
        "spark.default.parallelism",
        "spark.driver.memoryOverhead",
        "spark.driver.memoryOverheadFactor",
        "spark.driver.minMemoryOverhead",
        "spark.dynamicAllocation.enabled",
        "spark.dynamicAllocation.initialExecutors",
        "spark.dynamicAllocation.maxExecutors",
        "spark.dynamicAllocation.minExecutors",
        "spark.executor.cores",
        "spark.executor.instances",
        "spark.executor.memoryOverhead",
        "spark.executor.memoryOverheadFactor",
        "spark.executor.minMemoryOverhead",
        "spark.executor.pyspark.memory",
        "spark.kubernetes.executor.request.cores",
        "spark.kubernetes.local.dirs.tmpfs",
        "spark.kubernetes.memoryOverheadFactor",
        "spark.kubernetes.resource.type",
        "spark.memory.fraction",
        "spark.memory.offHeap.enabled",
        "spark.memory.offHeap.size",
        "spark.sql.adaptive.advisoryPartitionSizeInBytes",
        "spark.sql.adaptive.coalescePartitions.enabled",
        "spark.sql.adaptive.enabled",
        "spark.sql.adaptive.skewJoin.enabled",
        "spark.sql.files.maxPartitionBytes",
        "spark.sql.shuffle.partitions",
        "spark.task.cpus",
    };
    private static final Pattern VALUE = Pattern.compile("[A-Za-z0-9.]{1,20}");

    private final Map<String, String> values = new TreeMap<>();

    void read(SparkConf conf) {
        values.clear();
        for (String key : KEYS) {
            put(key, conf.get(key, ""));
        }
    }

    /** A session can change SQL settings at any time. A query's stages carry them. */
    void readSql(Properties stage) {
        for (String key : KEYS) {
            if (key.startsWith("spark.sql.")) {
                put(key, stage.getProperty(key, ""));
            }
        }
    }

    private void put(String key, String value) {
        if (VALUE.matcher(value.trim()).matches()) {
            values.put(key, value.trim());
        }
    }

    Json toJson() {
        Json json = new Json();
        values.forEach(json::put);
        return json;
    }
}
