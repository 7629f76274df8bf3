import fr.davidson.tlpc.sensor.IndicatorPerLabel;
import fr.davidson.tlpc.sensor.TLPCSensor;
import java.io.File;
import rawpmc.Metrics;
import rawpmc.Region;

/** Holds Java's counts to their limits. It needs the emulator, and prints the figures. */
public final class Counted {
    private static final long LOOP = 2_000_001;

    private Counted() {}

    private static native void spin();

    private static void check(boolean holds, Object figures) {
        if (!holds) {
            throw new AssertionError(figures);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        System.loadLibrary("spin");
        if (arguments.length > 0) {
            checkSensor();
        } else {
            checkLoop();
            enterOften();
        }
    }

    private static void checkLoop() {
        try (Metrics metrics = Metrics.open()) {
            // The JVM resolves each call when it first makes it, inside the first region.
            for (int round = 0; round < 2; round++) {
                metrics.start();
                spin();
                metrics.end();
            }
            long count = metrics.get("instructions").getAsLong();
            System.out.println("java: loop " + count);
            check(Math.abs(count - LOOP) < LOOP / 1000, count);
        }
        for (int round = 0; round < 5; round++) {
            Region region = Region.enter("java-loop");
            spin();
            region.close();
        }
    }

    /** The JIT compiler makes the calls of a region cheaper, and that must take nothing from the region around them. */
    private static void enterOften() {
        Region around = Region.enter("java-hot");
        spin();
        for (int round = 0; round < 5_000; round++) {
            Region.enter("empty").close();
        }
        around.close();
    }

    private static void checkSensor() throws InterruptedException {
        TLPCSensor.start("long");
        TLPCSensor.start("loop");
        spin();
        TLPCSensor.stop("loop");
        TLPCSensor.consume(1, IndicatorPerLabel.KEY_ENERGY_CONSUMPTION);
        Thread other = new Thread(() -> TLPCSensor.stop("long"));
        other.start();
        other.join();
        IndicatorPerLabel loop = TLPCSensor.getIndicatorsPerIdentifier().get("loop");
        IndicatorPerLabel all = TLPCSensor.getIndicatorsPerIdentifier().get("long");
        System.out.println("java: sensor " + loop + ", around it " + all);
        // It counts kernel mode too, and so the timer's interrupts.
        long instructions = loop.get(IndicatorPerLabel.KEY_INSTRUCTIONS);
        check(LOOP <= instructions && instructions < all.get(IndicatorPerLabel.KEY_INSTRUCTIONS), loop);
        check(all.containsKey(IndicatorPerLabel.KEY_BRANCHES), all);
        check(all.get(IndicatorPerLabel.KEY_ENERGY_CONSUMPTION) > 0, all);
        check(!all.get(IndicatorPerLabel.KEY_ENERGY_CONSUMPTION).equals(all.get("LLC_MISSES")), all);

        // A test that fails never stops its region.
        TLPCSensor.start("failed");
        int descriptors = new File("/proc/self/fd").list().length;
        for (int round = 0; round < 100; round++) {
            TLPCSensor.start("failed " + round);
        }
        check(new File("/proc/self/fd").list().length < descriptors + 10, "regions do not share their counters");
        check(TLPCSensor.read("failed").containsKey(IndicatorPerLabel.KEY_BRANCHES), "the counters took turns");
    }
}
