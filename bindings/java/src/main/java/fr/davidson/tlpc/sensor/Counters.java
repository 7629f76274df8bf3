package fr.davidson.tlpc.sensor;

import static rawpmc.Metrics.Option.ENERGY;
import static rawpmc.Metrics.Option.LENIENT;
import static rawpmc.Metrics.Option.WITH_KERNEL;

import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import rawpmc.Metrics;
import rawpmc.RawpmcException;

/** TLPC-sensor's eight figures, for one region of one thread at a time. */
final class Counters {
    /** The events of {@link IndicatorPerLabel#PERF_COUNTER_NAMES}, and then that of the duration. */
    private static final String[] EVENTS = {
        "instructions", "ref-cycles", "branches", "branch-misses", "llc-references", "llc-misses", "task-clock"
    };

    private static final String[] KEYS = keys();
    private static final String PACKAGE = "package-0";
    private static final double UNITS_PER_JOULE = 0x1p32;

    /** What standard error has been told about. The lock of {@link TLPCSensor} guards it. */
    private static final Set<String> SAID = new HashSet<>();

    final Thread thread = Thread.currentThread();
    final Metrics metrics = open();

    private static String[] keys() {
        String[] keys = Arrays.copyOf(IndicatorPerLabel.PERF_COUNTER_NAMES, EVENTS.length);
        keys[EVENTS.length - 1] = IndicatorPerLabel.KEY_DURATION;
        return keys;
    }

    /** It counts both modes as the original does, and user mode where Linux allows no more. */
    private static Metrics open() {
        String events = String.join(",", EVENTS);
        String why;
        try {
            Metrics both = Metrics.open(events, WITH_KERNEL, ENERGY, LENIENT);
            if (both.hasCounters()) {
                return both;
            }
            both.start();
            both.end();
            why = both.whyAbsent(EVENTS[0]).orElse("");
            both.close();
        } catch (RawpmcException refusal) {
            why = refusal.getMessage();
        }
        Metrics user = Metrics.open(events, ENERGY, LENIENT);
        if (user.hasCounters() && SAID.add("ring")) {
            say("only user mode is counted. With kernel mode: " + why);
        }
        return user;
    }

    /** The figures of the region that has just ended. The map has no room for a reason, so that is said once. */
    IndicatorPerLabel figures() {
        IndicatorPerLabel figures = new IndicatorPerLabel();
        for (int index = 0; index < EVENTS.length; index++) {
            String key = KEYS[index];
            metrics.get(EVENTS[index]).ifPresent(count -> figures.put(key, count));
            explainIfAbsent(figures, key, EVENTS[index]);
        }
        String energy = IndicatorPerLabel.KEY_ENERGY_CONSUMPTION;
        metrics.joules(PACKAGE).ifPresent(joules -> figures.put(energy, Math.round(joules * UNITS_PER_JOULE)));
        explainIfAbsent(figures, energy, "package");
        if (figures.containsKey(energy)) {
            metrics.energyCaveat(PACKAGE).filter(it -> SAID.add("caveat")).ifPresent(it -> say(energy + ": " + it));
        }
        if (metrics.verdict() == Metrics.Verdict.UNCHECKED && SAID.add("unchecked")) {
            say("some counts are unchecked: " + metrics.reason().orElse(""));
        }
        return figures;
    }

    private void explainIfAbsent(IndicatorPerLabel figures, String key, String name) {
        if (!figures.containsKey(key) && SAID.add(key)) {
            say(key + " is left out: " + metrics.whyAbsent(name).orElse(""));
        }
    }

    private static void say(String text) {
        System.err.println("rawpmc (TLPCSensor): " + text);
    }
}
