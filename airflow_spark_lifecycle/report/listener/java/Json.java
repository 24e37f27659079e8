package airflow_spark_lifecycle;

import java.math.BigDecimal;
import java.util.List;
import java.util.StringJoiner;

/** A JSON object in ASCII. A job may bring its own version of Jackson, so we don't depend on Spark's. */
final class Json {
    private final StringJoiner members = new StringJoiner(",", "{", "}");

    Json put(String key, long value) {
        return member(key, Long.toString(value));
    }

    Json put(String key, boolean value) {
        return member(key, Boolean.toString(value));
    }

    Json put(String key, String value) {
        StringBuilder text = new StringBuilder("\"");
        for (char each : value.toCharArray()) {
            if (each < ' ' || each > '~' || each == '"' || each == '\\') {
                text.append('\\').append('u').append(Integer.toHexString(0x10000 | each).substring(1));
            } else {
                text.append(each);
            }
        }
        return member(key, text.append('"').toString());
    }

    Json put(String key, Json value) {
        return member(key, String.valueOf(value));
    }

    Json put(String key, List<Json> values) {
        StringJoiner items = new StringJoiner(",", "[", "]");
        values.forEach(value -> items.add(value.toString()));
        return member(key, items.toString());
    }

    Json seconds(String key, long millis) {
        return member(key, BigDecimal.valueOf(millis, 3).toPlainString());
    }

    /** Rounded up. A negative size is an unknown one. */
    Json mebibytes(String key, long bytes) {
        return bytes < 0 ? member(key, "null") : put(key, (bytes + (1 << 20) - 1) >> 20);
    }

    Json share(String key, long part, long whole) {
        if (whole <= 0) {
            return member(key, "null");
        }
        return member(key, BigDecimal.valueOf(Math.min(1000, Math.round(1000.0 * part / whole)), 3).toPlainString());
    }

    private Json member(String key, String json) {
        members.add('"' + key + "\":" + json);
        return this;
    }

    @Override
    public String toString() {
        return members.toString();
    }
}
