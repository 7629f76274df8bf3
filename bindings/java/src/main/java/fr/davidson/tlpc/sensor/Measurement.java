package fr.davidson.tlpc.sensor;

import rawpmc.internal.Library;

/** One region of {@code rawpmc/tlpc.h}. It counts the thread that starts it, and any thread may read or close it. */
final class Measurement {
    /** The keys of the figures, in the library's order. */
    private static final String[] KEYS = {
        IndicatorPerLabel.KEY_INSTRUCTIONS,
        IndicatorPerLabel.KEY_CYCLES,
        IndicatorPerLabel.KEY_BRANCHES,
        IndicatorPerLabel.KEY_BRANCH_MISSES,
        IndicatorPerLabel.KEY_CACHES,
        IndicatorPerLabel.KEY_CACHE_MISSES,
        IndicatorPerLabel.KEY_DURATION,
        IndicatorPerLabel.KEY_ENERGY_CONSUMPTION
    };

    /** {@code RAWPMC_NO_COUNT}. */
    private static final long ABSENT = -1;

    static {
        Library.load();
        // The JVM links a native method at its first call, which would otherwise be inside a region.
        read(0);
    }

    private long handle;
    private boolean isClosed;

    Measurement() {
        Library.requirePlatformThread();
    }

    /** Begins the region, unless another thread has closed it already. */
    synchronized void start() {
        if (!isClosed) {
            handle = open();
        }
    }

    /** The figures so far. */
    synchronized IndicatorPerLabel figures() {
        long[] values = read(handle);
        IndicatorPerLabel figures = new IndicatorPerLabel();
        for (int index = 0; index < KEYS.length; index++) {
            if (values[index] != ABSENT) {
                figures.put(KEYS[index], values[index]);
            }
        }
        return figures;
    }

    synchronized void close() {
        close(handle);
        handle = 0;
        isClosed = true;
    }

    private static native long open();

    private static native long[] read(long handle);

    private static native void close(long handle);
}
