package airflow_spark_lifecycle;

import org.apache.spark.scheduler.StageInfo;

/** One attempt of a stage. */
final class Stage {
    private static final int LONGEST_NAME = 100;

    final Tasks tasks = new Tasks();
    final long submittedAt;
    long millis;
    int running;
    private final int id;
    private final int attempt;
    private final int size;
    private final String name;
    private final boolean isSql;

    Stage(StageInfo info, String name, boolean isSql, long submittedAt) {
        this.id = info.stageId();
        this.attempt = info.attemptNumber();
        this.size = info.numTasks();
        this.name = name.length() > LONGEST_NAME ? shortened(name) : name;
        this.isSql = isSql;
        this.submittedAt = submittedAt;
    }

    /** A name begins with the operation and ends with the file and line. */
    private static String shortened(String name) {
        return name.substring(0, 37) + "..." + name.substring(name.length() - (LONGEST_NAME - 40));
    }

    static long key(int id, int attempt) {
        return (long) id << 32 | attempt;
    }

    Json progress() {
        return identity().put("done", Math.min(size, tasks.succeeded));
    }

    Json summary() {
        Json json = identity().put("attempt", attempt).put("sql", isSql).seconds("seconds", millis);
        return tasks.addLongestTo(tasks.addTo(json));
    }

    private Json identity() {
        return new Json().put("id", id).put("name", name).put("tasks", size);
    }
}
