package airflow_spark_lifecycle;

import org.apache.spark.SparkConf;
import org.apache.spark.executor.ExecutorMetrics;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerApplicationEnd;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.scheduler.SparkListenerExecutorAdded;
import org.apache.spark.scheduler.SparkListenerExecutorMetricsUpdate;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.scheduler.SparkListenerStageSubmitted;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;

/**
 * Adds up what a job does, and prints it to the driver's log, where report/spark_metrics.py reads it.
 *
 * <p>One jar serves Scala 2.12 and 2.13, so nothing here may call a method whose signature has a Scala Seq in it.
 */
public final class MetricsListener extends SparkListener {
    // A driver can start one SparkContext after another, and each makes a new listener.
    private static final Totals TOTALS = new Totals();
    private static final Printer PRINTER = new Printer(TOTALS);

    public MetricsListener(SparkConf conf) {
        quietly(() -> TOTALS.applicationStarted(conf));
        quietly(PRINTER::start);
    }

    /** Spark stops the SparkContext when a listener throws an Error, and logs every exception. */
    static void quietly(Runnable action) {
        try {
            action.run();
        } catch (Throwable ignored) {
            // A missing figure is better than a disturbed job.
        }
    }

    @Override
    public void onExecutorAdded(SparkListenerExecutorAdded event) {
        quietly(() -> TOTALS.executorAdded(event.executorId(), event.executorInfo(), event.time()));
    }

    @Override
    public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
        quietly(() -> TOTALS.executorRemoved(event.executorId(), event.time()));
    }

    @Override
    public void onExecutorMetricsUpdate(SparkListenerExecutorMetricsUpdate event) {
        quietly(() -> {
            scala.collection.Iterator<ExecutorMetrics> readings = event.executorUpdates().valuesIterator();
            while (readings.hasNext()) {
                TOTALS.memoryRead(event.execId(), readings.next(), System.currentTimeMillis());
            }
        });
    }

    @Override
    public void onStageSubmitted(SparkListenerStageSubmitted event) {
        quietly(() -> TOTALS.stageSubmitted(event.stageInfo(), event.properties()));
    }

    @Override
    public void onStageCompleted(SparkListenerStageCompleted event) {
        quietly(() -> TOTALS.stageCompleted(event.stageInfo()));
    }

    @Override
    public void onTaskStart(SparkListenerTaskStart event) {
        quietly(() -> TOTALS.taskStarted(event));
    }

    @Override
    public void onTaskEnd(SparkListenerTaskEnd event) {
        quietly(() -> TOTALS.taskEnded(event));
    }

    @Override
    public void onOtherEvent(SparkListenerEvent event) {
        quietly(() -> TOTALS.otherEvent(event));
    }

    @Override
    public void onApplicationEnd(SparkListenerApplicationEnd event) {
        quietly(() -> TOTALS.applicationEnded(event.time()));
        quietly(PRINTER::print);
    }
}
