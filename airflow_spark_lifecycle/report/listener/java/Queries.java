package airflow_spark_lifecycle;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.regex.Pattern;
import org.apache.spark.scheduler.SparkListenerEvent;

/** Where recent queries were started. Adaptive execution names their stages after a thread pool of its own. */
final class Queries {
    private static final String START = "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart";
    // A description can also be the text of the query, which may hold a password.
    private static final Pattern CALL_SITE = Pattern.compile("[\\w$]{1,60} at \\S{1,300}:\\d{1,9}");
    private static final int MOST_QUERIES = 200;

    private final Map<String, String> callSites = new LinkedHashMap<>();

    /** By reflection, so that the listener also loads where Spark SQL isn't installed. */
    void notice(SparkListenerEvent event) {
        if (!event.getClass().getName().equals(START)) {
            return;
        }
        try {
            String description = String.valueOf(event.getClass().getMethod("description").invoke(event));
            if (CALL_SITE.matcher(description).matches()) {
                callSites.put(event.getClass().getMethod("executionId").invoke(event).toString(), description);
            }
        } catch (ReflectiveOperationException changed) {
            return;
        }
        if (callSites.size() > MOST_QUERIES) {
            callSites.remove(callSites.keySet().iterator().next());
        }
    }

    String nameOf(String stage, String query) {
        String name = String.valueOf(stage);
        return name.contains("withThreadLocalCaptured") ? callSites.getOrDefault(query, name) : name;
    }
}
