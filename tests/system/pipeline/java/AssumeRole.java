import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider;

/** Has S3A assume its role, which its provider does as it is made. The arguments are settings, as key=value. */
public class AssumeRole {
    public static void main(String[] args) throws Exception {
        var conf = new Configuration();
        for (var each : args) {
            var parts = each.split("=", 2);
            conf.set(parts[0], parts[1]);
        }
        new AssumedRoleCredentialProvider(null, conf).close();
    }
}
