package fr.davidson.tlpc.sensor;

import java.util.HashMap;

/** The figures of each region that has stopped, by its identifier. */
public class IndicatorsPerIdentifier extends HashMap<String, IndicatorPerLabel> {
    private static final long serialVersionUID = 1;

    /** Makes an empty one. */
    public IndicatorsPerIdentifier() {}
}
