import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import org.antlr.v4.runtime.CharStreams;
import org.antlr.v4.runtime.Token;
import org.apache.spark.sql.catalyst.parser.SqlBaseLexer;
import org.apache.spark.sql.catalyst.parser.UpperCaseCharStream;

/** For each line, which is a text in hexadecimal, prints where Spark's lexer has its statements start and end. */
public class Semicolons {
    public static void main(String[] arguments) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
            String text = new String(HexFormat.of().parseHex(line), StandardCharsets.UTF_8);
            SqlBaseLexer lexer = new SqlBaseLexer(new UpperCaseCharStream(CharStreams.fromString(text)));
            StringBuilder answer = new StringBuilder();
            boolean isOpen = false, hasLoneQuote = false;
            for (Token token : lexer.getAllTokens()) {
                if (token.getChannel() == Token.DEFAULT_CHANNEL) {
                    hasLoneQuote |= token.getText().matches("['\"`]");
                    if (isOpen == (token.getType() == SqlBaseLexer.SEMICOLON)) {
                        answer.append(token.getStartIndex()).append(' ');
                        isOpen = !isOpen;
                    }
                }
            }
            System.out.println(hasLoneQuote || lexer.has_unclosed_bracketed_comment ? "never closed" : answer);
        }
    }
}
