import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Its lambda is in the application's jar, and Greeter in a package. The executor needs both. */
public class Job {
    public static void main(String[] args) {
        try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
            spark.parallelize(List.of(args), 1)
                .map(name -> Greeter.greet(name) + " from " + System.getenv("SPARK_EXECUTOR_POD_NAME"))
                .collect()
                .forEach(System.out::println);
        }
    }
}
