package fr.davidson.tlpc.sensor;

import java.util.HashMap;

/** The figures of one region, by key. A figure that could not be measured has no entry. */
public class IndicatorPerLabel extends HashMap<String, Long> {
    private static final long serialVersionUID = 1;

    public static final String KEY_INSTRUCTIONS = "INSTRUCTIONS_RETIRED";
    /** Reference cycles, whose rate does not follow the core's clock. */
    public static final String KEY_CYCLES = "UNHALTED_REFERENCE_CYCLES";

    public static final String KEY_BRANCHES = "BRANCH_INSTRUCTIONS_RETIRED";
    public static final String KEY_BRANCH_MISSES = "MISPREDICTED_BRANCH_RETIRED";
    public static final String KEY_CACHES = "LLC_REFERENCES";
    public static final String KEY_CACHE_MISSES = "LLC_MISSES";
    /** The energy of all of package 0, in units of 2^-32 J. */
    public static final String KEY_ENERGY_CONSUMPTION = "RAPL_ENERGY_PKG";
    /** The thread's time on a CPU, in nanoseconds. */
    public static final String KEY_DURATION = "duration";

    public static final String[] PERF_COUNTER_NAMES = {
        KEY_INSTRUCTIONS, KEY_CYCLES, KEY_BRANCHES, KEY_BRANCH_MISSES, KEY_CACHES, KEY_CACHE_MISSES
    };
    public static final String[] RAPL_COUNTER_NAMES = {KEY_ENERGY_CONSUMPTION};

    /** Makes an empty one. */
    public IndicatorPerLabel() {}
}
