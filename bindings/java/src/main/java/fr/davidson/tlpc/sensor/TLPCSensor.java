package fr.davidson.tlpc.sensor;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * The Java interface of TLPC-sensor, on rawpmc. A region counts the thread that starts it, and regions may overlap.
 *
 * <p>{@link #stop} and {@link #read} throw {@link IllegalStateException} on another thread. For an identifier that
 * is not running they throw {@link NullPointerException}, as the original does.
 */
public class TLPCSensor {
    private static final Object LOCK = new Object();
    private static final IndicatorsPerIdentifier RESULTS = new IndicatorsPerIdentifier();
    private static final Map<String, Counters> RUNNING = new HashMap<>();
    /** Counters that wait for their thread's next region, since opening them takes far longer than reading. */
    private static final List<Counters> IDLE = new ArrayList<>();

    /** All its methods are static. */
    public TLPCSensor() {}

    /** Starts counting this thread. If the identifier is running, that earlier start is forgotten. */
    public static void start(String identifier) {
        Objects.requireNonNull(identifier, "identifier");
        Counters counters;
        synchronized (LOCK) {
            release(RUNNING.remove(identifier));
            counters = take();
            RUNNING.put(identifier, counters);
        }
        counters.metrics.start();
    }

    /** Stops counting, and stores the figures in place of any earlier ones of this identifier. */
    public static void stop(String identifier) {
        synchronized (LOCK) {
            RESULTS.put(identifier, read(identifier));
            release(RUNNING.remove(identifier));
        }
    }

    /** The figures so far. Counting goes on. */
    public static IndicatorPerLabel read(String identifier) {
        synchronized (LOCK) {
            Counters counters = RUNNING.get(identifier);
            if (counters == null) {
                throw new NullPointerException("region `" + identifier + "` is not running");
            }
            counters.metrics.end();
            return counters.figures();
        }
    }

    /** Writes the stored figures to a file, and then does {@link #reset()}. If it cannot, they stay. */
    public static void report(String path) {
        synchronized (LOCK) {
            try {
                Files.write(Paths.get(path), Report.of(RESULTS).getBytes(StandardCharsets.UTF_8));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            reset();
        }
    }

    /** Forgets all figures and all running regions. */
    public static void reset() {
        synchronized (LOCK) {
            RESULTS.clear();
            RUNNING.values().forEach(TLPCSensor::release);
            RUNNING.clear();
        }
    }

    /** Forgets the figures and the running region of one identifier. */
    public static void reset(String identifier) {
        synchronized (LOCK) {
            RESULTS.remove(identifier);
            release(RUNNING.remove(identifier));
        }
    }

    /** The stored figures themselves, and not a copy. */
    public static IndicatorsPerIdentifier getIndicatorsPerIdentifier() {
        return RESULTS;
    }

    /**
     * Spins until the sum of successive readings of {@code key} reaches {@code amount}.
     *
     * @throws IllegalStateException if that figure is not measured here
     */
    public static void consume(long amount, String key) {
        if (amount <= 0) {
            return;
        }
        String identifier = "\0consume " + System.identityHashCode(Thread.currentThread());
        start(identifier);
        try {
            // Energy has no figure in the first 10 ms.
            long patience = System.nanoTime() + 100_000_000;
            for (long sum = 0; sum < amount; ) {
                boolean isLate = System.nanoTime() - patience > 0;
                Long figure = read(identifier).get(key);
                if (figure == null && isLate) {
                    throw new IllegalStateException("`" + key + "` is not measured, so it cannot be consumed");
                }
                sum += figure == null ? 0 : figure;
            }
        } finally {
            reset(identifier);
        }
    }

    private static void release(Counters counters) {
        if (counters != null) {
            IDLE.add(counters);
        }
    }

    /** Idle counters of this thread, or else new ones. It closes those of threads that have ended. */
    private static Counters take() {
        for (Iterator<Counters> all = IDLE.iterator(); all.hasNext(); ) {
            Counters counters = all.next();
            if (counters.thread == Thread.currentThread()) {
                all.remove();
                return counters;
            }
            if (!counters.thread.isAlive()) {
                all.remove();
                counters.metrics.close();
            }
        }
        return new Counters();
    }
}
