package fr.davidson.tlpc.sensor;

import java.util.Collection;
import java.util.Collections;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** TLPC-sensor's two layouts of a report. Both are JSON, indented with tabs, with no final newline. */
public class Report {
    /** The system property that chooses the layout of release 1.0, if it is {@code 1.0}. */
    private static final String LAYOUT = "rawpmc.tlpc.layout";

    Report() {}

    static String of(IndicatorsPerIdentifier results) {
        String layout = System.getProperty(LAYOUT);
        if (layout == null) {
            return block("{}", 0, "\"test_measures\": " + list("[]", 1, results.entrySet(), Report::test));
        }
        if (!layout.equals("1.0")) {
            throw new IllegalArgumentException(LAYOUT + " is `" + layout + "`\n  try: 1.0, or no such property");
        }
        return list("{}", 0, results.entrySet(), Report::member);
    }

    private static String member(Map.Entry<String, IndicatorPerLabel> result) {
        return quoted(result.getKey())
                + ": "
                + list("{}", 1, result.getValue().entrySet(), it -> quoted(it.getKey()) + ": " + it.getValue());
    }

    private static String test(Map.Entry<String, IndicatorPerLabel> result) {
        String measures = block("[]", 3, list("[]", 4, result.getValue().entrySet(), Report::measure));
        return block("{}", 2, "\"test_identifier\": " + quoted(result.getKey()), "\"measures\": " + measures);
    }

    private static String measure(Map.Entry<String, Long> figure) {
        return block("{}", 5, "\"indicator\": " + quoted(figure.getKey()), "\"value\": " + figure.getValue());
    }

    private static <T> String list(String brackets, int level, Collection<T> items, Function<T, String> text) {
        return block(brackets, level, items.stream().map(text).toArray(String[]::new));
    }

    /** Puts each member on a line of its own, between brackets that are {@code level} tabs deep. */
    private static String block(String brackets, int level, String... members) {
        String newline = "\n" + String.join("", Collections.nCopies(level, "\t"));
        String body = Stream.of(members).map(it -> newline + "\t" + it).collect(Collectors.joining(","));
        return brackets.charAt(0) + body + newline + brackets.charAt(1);
    }

    private static String quoted(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char letter : text.toCharArray()) {
            if (letter < ' ' || Character.isSurrogate(letter)) {
                json.append(String.format("\\u%04x", (int) letter));
            } else {
                json.append(letter == '"' || letter == '\\' ? "\\" : "").append(letter);
            }
        }
        return json.append('"').toString();
    }
}
