package airflow_spark_lifecycle;

import java.util.regex.Pattern;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.storage.RDDInfo;
import scala.collection.Iterable;
import scala.collection.Iterator;

/** Tells whether a stage runs Python, R or a script. That matters where Spark can't measure their processes. */
final class Workers {
    private static final Pattern NAMES = Pattern.compile("Python|Pandas|Arrow|RRDD|InR|Piped|Script");

    private Workers() {}

    static boolean areStartedBy(StageInfo stage) {
        Iterator<?> rdds;
        try {
            // By reflection, since the type of the result differs between Scala's versions.
            rdds = ((Iterable<?>) StageInfo.class.getMethod("rddInfos").invoke(stage)).iterator();
        } catch (ReflectiveOperationException | RuntimeException unknown) {
            return true;
        }
        while (rdds.hasNext()) {
            RDDInfo rdd = (RDDInfo) rdds.next();
            String operator = rdd.scope().isDefined() ? rdd.scope().get().name() : "";
            if (NAMES.matcher(rdd.name() + " " + operator).find()) {
                return true;
            }
        }
        return false;
    }
}
