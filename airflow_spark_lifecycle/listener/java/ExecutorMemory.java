package airflow_spark_lifecycle;

import org.apache.spark.executor.ExecutorMetrics;

/** The largest readings of any executor, in bytes. They are -1 until one has come. */
final class ExecutorMemory {
    private long heap = -1;
    private long managed = -1;
    private long resident = -1;
    private long jvmResident = -1;
    private long workers = -1;
    private long jvmOffHeap = -1;

    void add(ExecutorMetrics reading) {
        // A task that ends between two readings has only zeros.
        if (reading == null || !reading.isSet()) {
            return;
        }
        heap = Math.max(heap, reading.getMetricValue("JVMHeapMemory"));
        managed = Math.max(managed, reading.getMetricValue("OnHeapUnifiedMemory"));
        long direct = reading.getMetricValue("DirectPoolMemory");
        jvmOffHeap = Math.max(jvmOffHeap, reading.getMetricValue("JVMOffHeapMemory") + direct);
        long jvm = reading.getMetricValue("ProcessTreeJVMRSSMemory");
        if (jvm > 0) {
            long python = reading.getMetricValue("ProcessTreePythonRSSMemory");
            jvmResident = Math.max(jvmResident, jvm);
            resident = Math.max(resident, jvm + python);
            workers = Math.max(workers, python + reading.getMetricValue("ProcessTreeOtherRSSMemory"));
        }
    }

    /** Unlike a reading, a task's own peak misses no short burst. */
    void addTaskPeak(long executionMemory) {
        managed = Math.max(managed, executionMemory);
    }

    Json toJson(long askedHeap) {
        return new Json()
            .mebibytes("heap_mib", askedHeap)
            .mebibytes("peak_heap_mib", heap)
            .mebibytes("peak_resident_mib", resident)
            .mebibytes("peak_jvm_resident_mib", jvmResident)
            .mebibytes("peak_jvm_off_heap_mib", jvmOffHeap)
            .mebibytes("peak_workers_mib", workers)
            .mebibytes("peak_managed_mib", managed);
    }
}
