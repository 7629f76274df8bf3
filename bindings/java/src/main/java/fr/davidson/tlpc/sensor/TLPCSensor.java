package fr.davidson.tlpc.sensor;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The Java interface of TLPC-sensor, on rawpmc. A region counts the thread that starts it, and any thread may read
 * or stop it. Regions may overlap.
 *
 * <p>For an identifier that is not running, {@link #stop} and {@link #read} throw {@link NullPointerException}, as
 * the original does.
 */
public class TLPCSensor {
    /** It is its own lock, which programs may take too. */
    private static final IndicatorsPerIdentifier RESULTS = new IndicatorsPerIdentifier();

    private static final Map<String, Measurement> RUNNING = new ConcurrentHashMap<>();

    private TLPCSensor() {}

    /** Starts counting this thread. If the identifier is running, that earlier start is forgotten. */
    public static void start(String identifier) {
        Measurement measurement = new Measurement();
        close(RUNNING.put(identifier, measurement));
        measurement.start();
    }

    /** Stops counting, and stores the figures in place of any earlier ones of this identifier. */
    public static void stop(String identifier) {
        Measurement measurement = running(identifier, RUNNING.remove(identifier));
        IndicatorPerLabel figures = measurement.figures();
        measurement.close();
        synchronized (RESULTS) {
            RESULTS.put(identifier, figures);
        }
    }

    /** The figures so far. Counting goes on. */
    public static IndicatorPerLabel read(String identifier) {
        return running(identifier, RUNNING.get(identifier)).figures();
    }

    /** Writes the stored figures to a file, and then does {@link #reset()}. If it cannot, they stay. */
    public static void report(String path) {
        synchronized (RESULTS) {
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
        synchronized (RESULTS) {
            RESULTS.clear();
        }
        RUNNING.keySet().forEach(identifier -> close(RUNNING.remove(identifier)));
    }

    /** Forgets the figures and the running region of one identifier. */
    public static void reset(String identifier) {
        synchronized (RESULTS) {
            RESULTS.remove(identifier);
        }
        close(RUNNING.remove(identifier));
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
        Measurement measurement = new Measurement();
        measurement.start();
        try {
            // Energy has no figure in the first 10 ms.
            long patience = System.nanoTime() + 100_000_000;
            for (long sum = 0; sum < amount; ) {
                boolean isLate = System.nanoTime() - patience > 0;
                Long figure = measurement.figures().get(key);
                if (figure == null && isLate) {
                    throw new IllegalStateException("`" + key + "` is not measured, so it cannot be consumed");
                }
                sum += figure == null ? 0 : figure;
            }
        } finally {
            measurement.close();
        }
    }

    private static Measurement running(String identifier, Measurement measurement) {
        if (measurement == null) {
            throw new NullPointerException("region `" + identifier + "` is not running");
        }
        return measurement;
    }

    private static void close(Measurement measurement) {
        if (measurement != null) {
            measurement.close();
        }
    }
}
