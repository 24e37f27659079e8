package airflow_spark_lifecycle;

import org.apache.spark.executor.TaskMetrics;

/** The ended tasks of a stage or of the whole job, in a fixed amount of memory. */
final class Tasks {
    // Each bucket's durations are 9% longer than those of the one before, so a median is off by 5% at most.
    private static final double BUCKETS_PER_LOG = 8 / Math.log(2);

    private final int[] buckets = new int[256];
    long succeeded;
    long failed;
    long runMillis;
    long gcMillis;
    private long millis;
    private long overheadMillis;
    private long longestMillis;
    private long records;
    private long recordsOfLongest;
    private long diskSpill;
    private long memorySpill;
    private long input;
    private long shuffleRead;
    private long shuffleWrite;

    void addSuccess(long duration, TaskMetrics metrics) {
        succeeded++;
        millis += duration;
        buckets[(int) Math.min(buckets.length - 1, Math.log(Math.max(1, duration)) * BUCKETS_PER_LOG)]++;
        long read = 0;
        if (metrics != null) {
            read = metrics.inputMetrics().recordsRead() + metrics.shuffleReadMetrics().recordsRead();
            overheadMillis += Math.max(0, duration - metrics.executorRunTime());
        }
        records += read;
        if (duration >= longestMillis) {
            longestMillis = duration;
            recordsOfLongest = read;
        }
    }

    /** A task that failed or was killed has done this work too. */
    void addWork(TaskMetrics metrics) {
        runMillis += metrics.executorRunTime();
        gcMillis += metrics.jvmGCTime();
        diskSpill += metrics.diskBytesSpilled();
        memorySpill += metrics.memoryBytesSpilled();
        input += metrics.inputMetrics().bytesRead();
        shuffleRead += metrics.shuffleReadMetrics().totalBytesRead();
        shuffleWrite += metrics.shuffleWriteMetrics().bytesWritten();
    }

    private long medianMillis() {
        long seen = 0;
        for (int bucket = 0; bucket < buckets.length; bucket++) {
            seen += buckets[bucket];
            if (2 * seen >= succeeded) {
                return Math.min(longestMillis, Math.round(Math.exp((bucket + 0.5) / BUCKETS_PER_LOG)));
            }
        }
        return longestMillis;
    }

    Json addTo(Json json) {
        return json.seconds("task_seconds", millis)
            .seconds("task_overhead_seconds", overheadMillis)
            .seconds("median_task_seconds", medianMillis())
            .put("spill_bytes", diskSpill)
            .put("memory_spill_bytes", memorySpill)
            .put("input_bytes", input)
            .put("shuffle_read_bytes", shuffleRead)
            .put("shuffle_write_bytes", shuffleWrite);
    }

    Json addLongestTo(Json json) {
        return json.seconds("longest_task_seconds", longestMillis)
            .put("records", records)
            .put("longest_task_records", recordsOfLongest);
    }
}
