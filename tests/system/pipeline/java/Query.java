import java.sql.DriverManager;
import java.sql.SQLException;

/** Prints a query's one value, or why there is none. It connects as a job does, with the variables of "db". */
public class Query {
    public static void main(String[] args) {
        var env = System.getenv();
        try (var db = DriverManager.getConnection(env.get("DB_JDBC_URL"), env.get("DB_USER"), env.get("DB_PASSWORD"))) {
            var rows = db.createStatement().executeQuery(args[0]);
            rows.next();
            System.out.println(rows.getString(1));
        } catch (SQLException error) {
            error.printStackTrace(System.out);
        }
    }
}
