package airflow_spark_lifecycle;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/** Decides when a line is printed, and prints it. */
final class Printer {
    private static final String MARKER = "spark-lifecycle-metrics: ";
    private static final long TICK_MILLIS = 2000;
    private static final long PAUSE_NANOS = TimeUnit.SECONDS.toNanos(10);

    private final Totals totals;
    private final DriverMemory memory = new DriverMemory();
    private final AtomicBoolean started = new AtomicBoolean();
    // Neither System.out, which a job can replace, nor a logger, which it can silence.
    private final FileOutputStream out = new FileOutputStream(FileDescriptor.out);
    private volatile long printedAt = System.nanoTime() - PAUSE_NANOS;

    Printer(Totals totals) {
        this.totals = totals;
    }

    void start() {
        if (started.compareAndSet(false, true)) {
            daemon("spark-lifecycle-metrics", this::follow).start();
            // A job can go on working and logging long after it has stopped Spark.
            Runtime.getRuntime().addShutdownHook(daemon("spark-lifecycle-metrics-exit", this::print));
        }
    }

    void print() {
        MetricsListener.quietly(memory::read);
        printedAt = System.nanoTime();
        String line = MARKER + totals.snapshot(memory.toJson()) + "\n";
        try {
            // One write, so that the job's own output doesn't get into the middle of the line.
            out.write(line.getBytes(StandardCharsets.US_ASCII));
        } catch (IOException closed) {
            // There is nowhere to say so.
        }
    }

    private void follow() {
        while (true) {
            try {
                Thread.sleep(TICK_MILLIS);
            } catch (InterruptedException stopped) {
                return;
            }
            MetricsListener.quietly(this::tick);
        }
    }

    private void tick() {
        if (totals.hasProgressed() && System.nanoTime() - printedAt >= PAUSE_NANOS) {
            print();
        } else {
            memory.readIfCheap();
        }
    }

    private static Thread daemon(String name, Runnable action) {
        Thread thread = new Thread(() -> MetricsListener.quietly(action), name);
        thread.setDaemon(true);
        return thread;
    }
}
