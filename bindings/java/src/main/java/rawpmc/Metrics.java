package rawpmc;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.OptionalLong;
import rawpmc.internal.Library;

/**
 * The counters of one thread, and the last region that they measured. Any number may be open, and may overlap.
 *
 * <pre>{@code
 * try (Metrics metrics = Metrics.open()) {
 *     metrics.start();
 *     Arrays.sort(data);
 *     metrics.end();
 *     OptionalLong instructions = metrics.get("instructions");
 * }
 * }</pre>
 *
 * <p>Its methods throw {@link IllegalStateException} on another thread, and after {@link #close}.
 */
public final class Metrics implements AutoCloseable {
    /** What may be chosen beside the events. */
    public enum Option {
        /** Count kernel mode too. */
        WITH_KERNEL,
        /** Read RAPL too. */
        ENERGY,
        /** An event that this machine cannot count is absent, and no error. */
        LENIENT
    }

    /** Whether counts can be trusted, from worst to best. */
    public enum Verdict {
        /** There are no counts. */
        INVALID,
        /** A check could not be made, or counts are estimates. */
        UNCHECKED,
        /** The thread left its CPU for a while. */
        SWITCHED,
        /** Nothing disturbed the region. */
        CLEAN
    }

    static {
        // The JVM links a native method at its first call, which would otherwise be inside a region.
        Native.end(0);
    }

    private final Thread thread = Thread.currentThread();
    private long handle;

    private Metrics(long handle) {
        this.handle = handle;
    }

    /** Opens the default events. That succeeds even on a machine with no counters. */
    public static Metrics open(Option... options) {
        return open((byte[]) null, Arrays.asList(options));
    }

    /**
     * Opens these events, separated by commas.
     *
     * @throws IllegalArgumentException if a name is wrong
     * @throws RawpmcException if this machine or user cannot count one
     */
    public static Metrics open(String events, Option... options) {
        return open(Native.bytes(events), Arrays.asList(options));
    }

    private static Metrics open(byte[] events, List<Option> options) {
        Library.requirePlatformThread();
        boolean withKernel = options.contains(Option.WITH_KERNEL), energy = options.contains(Option.ENERGY);
        return new Metrics(Native.open(events, withKernel, energy, options.contains(Option.LENIENT)));
    }

    /** Begins a region, and discards the last one. */
    public void start() {
        Native.start(handle());
    }

    /** Ends the region. Another call moves its end. */
    public void end() {
        Native.end(handle());
    }

    /** The last region's count of an event. "time" is in nanoseconds. */
    public OptionalLong get(String event) {
        long count = Native.get(handle(), Native.bytes(event));
        return count < 0 ? OptionalLong.empty() : OptionalLong.of(count);
    }

    /** The energy of a whole RAPL domain, such as "package". It is absent for a region under 10 ms. */
    public OptionalDouble joules(String domain) {
        double joules = Native.joules(handle(), Native.bytes(domain));
        return Double.isNaN(joules) ? OptionalDouble.empty() : OptionalDouble.of(joules);
    }

    /** Why the energy of a domain may be wrong. */
    public Optional<String> energyCaveat(String domain) {
        return unlessEmpty(Native.energyCaveat(handle(), Native.bytes(domain)));
    }

    /** Why an event or a domain has no value, with the cure. It is empty if there is a value. */
    public Optional<String> whyAbsent(String name) {
        boolean isPresent = joules(name).isPresent() || get(name).isPresent();
        return isPresent ? Optional.empty() : unlessEmpty(Native.lastMessage());
    }

    /** Whether the last region's counts can be trusted. */
    public Verdict verdict() {
        return Verdict.values()[Native.verdict(handle())];
    }

    /** Why the last region is not clean. */
    public Optional<String> reason() {
        return unlessEmpty(Native.reason(handle()));
    }

    /** Whether it reads hardware counters, and not only time and software events. */
    public boolean hasCounters() {
        return Native.hasCounters(handle());
    }

    /** Gives the counters back. A second call does nothing. Once its thread has ended, any thread may call it. */
    @Override
    public synchronized void close() {
        if (handle != 0) {
            Native.close(thread.isAlive() ? handle() : handle);
            handle = 0;
        }
    }

    private long handle() {
        if (thread != Thread.currentThread()) {
            throw new IllegalStateException("this Metrics belongs to another thread");
        }
        if (handle == 0) {
            throw new IllegalStateException("this Metrics is closed");
        }
        return handle;
    }

    private static Optional<String> unlessEmpty(byte[] text) {
        return text.length == 0 ? Optional.empty() : Optional.of(Native.text(text));
    }
}
