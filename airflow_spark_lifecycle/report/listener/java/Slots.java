package airflow_spark_lifecycle;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** How many tasks the executors could run at once, and how many they did, over time. */
final class Slots {
    private final Map<String, Integer> byExecutor = new HashMap<>();
    // By the number of running tasks: 0, 1, 2, 3 to 4, 5 to 8, and so on. Only time with an executor counts.
    private final long[] millis = new long[18];
    private final long[] taskMillis = new long[18];
    private long slotMillis;
    private long countedUntil;
    private int slots;
    private int peak;
    private int running;

    void add(String executor, int count, long time) {
        remove(executor, time);
        byExecutor.put(executor, count);
        slots += count;
        peak = Math.max(peak, slots);
    }

    void remove(String executor, long time) {
        advance(time);
        Integer count = byExecutor.remove(executor);
        slots -= count == null ? 0 : count;
    }

    void changeRunning(int change, long time) {
        advance(time);
        running += change;
    }

    void clear(long time) {
        advance(time);
        byExecutor.clear();
        slots = running = 0;
    }

    private void advance(long time) {
        // Events come from several threads, so their times are only nearly in order.
        if (time <= countedUntil) {
            return;
        }
        if (slots > 0) {
            // Spark starts the next task before it reports the end of the last.
            int busy = Math.max(0, Math.min(running, slots));
            int bucket = busy == 0 ? 0 : Math.min(millis.length - 1, 33 - Integer.numberOfLeadingZeros(busy - 1));
            long elapsed = time - countedUntil;
            millis[bucket] += elapsed;
            taskMillis[bucket] += elapsed * busy;
            slotMillis += elapsed * slots;
        }
        countedUntil = time;
    }

    /** As of the last event: the listener may be behind the clock. */
    void addTo(Json json) {
        List<Json> concurrency = new ArrayList<>();
        long busyMillis = 0;
        for (int bucket = 0; bucket < millis.length; bucket++) {
            busyMillis += taskMillis[bucket];
            if (millis[bucket] > 0) {
                concurrency.add(
                    new Json().seconds("seconds", millis[bucket]).seconds("task_seconds", taskMillis[bucket]));
            }
        }
        json.share("busy_share", busyMillis, slotMillis).put("peak_slots", peak).put("concurrency", concurrency);
    }
}
