public class Greeter {
    public static String greet(String name) {
        return Words.hello() + ", " + name;
    }
}
