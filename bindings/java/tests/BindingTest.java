import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import fr.davidson.tlpc.sensor.IndicatorPerLabel;
import fr.davidson.tlpc.sensor.TLPCSensor;
import java.io.File;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import rawpmc.Metrics;
import rawpmc.Rawpmc;
import rawpmc.RawpmcException;
import rawpmc.Region;

/** The jar, as a project that depends on it sees it. It runs with {@code RAWPMC_BACKEND=clock}. */
class BindingTest {
    private static final String DURATION = IndicatorPerLabel.KEY_DURATION;

    @BeforeEach
    void forget() {
        TLPCSensor.reset();
    }

    private static void onAnotherThread(Runnable work) throws Throwable {
        FutureTask<Void> task = new FutureTask<>(work, null);
        Thread thread = new Thread(task);
        thread.start();
        thread.join();
        try {
            task.get();
        } catch (ExecutionException error) {
            throw error.getCause();
        }
    }

    @Test
    void theJarRunsDoctor() throws Exception {
        File output = File.createTempFile("doctor", ".txt");
        new ProcessBuilder(Rawpmc.command().toString(), "doctor").redirectOutput(output).start().waitFor();
        assertTrue(read(output.toPath()).contains("PMU"), read(output.toPath()));
        output.delete();
    }

    @Test
    void anExceptionEndsItsRegion() {
        assertThrows(ArithmeticException.class, () -> {
            try (Region region = Region.enter("caf\u00e9 \ud83d\ude00")) {
                throw new ArithmeticException();
            }
        });
        assertTrue(Rawpmc.table().contains("caf\u00e9 \ud83d\ude00"), Rawpmc.table());
        assertTrue(Rawpmc.json().contains("\"unavailable_codes\""), Rawpmc.json());
    }

    @Test
    void mistakesWithRegionsThrow() {
        Region outer = Region.enter("same"), inner = Region.enter("same");
        assertThrows(IllegalStateException.class, () -> onAnotherThread(inner::close));
        inner.close();
        inner.close();
        outer.close();
        assertThrows(NullPointerException.class, () -> Region.enter(null));
        assertThrows(IllegalArgumentException.class, () -> Region.enter("a\0b"));
        assertThrows(IllegalArgumentException.class, () -> Region.enter(String.format("%4096s", "")));
        assertThrows(IllegalArgumentException.class, () -> Rawpmc.configure("page-faults", false));
        assertThrows(UncheckedIOException.class, () -> Rawpmc.save("/proc/no/such.json"));
    }

    /** {@code regions.txt} has the verdicts. */
    @Test
    void aCallThatIsCutShortSpoilsNoOther() {
        try (Region outer = Region.enter("around")) {
            Region.enter("abandoned").cutShort();
            Region.enter("abandoned");
        }
        Region.enter("after").close();
        Region.enterProcessWide("abandoned by all").cutShort();
    }

    @Test
    void metricsSayWhatIsAbsentAndRefuseMisuse() {
        assertThrows(RawpmcException.class, () -> Metrics.open("instructions"));
        Metrics metrics = Metrics.open();
        metrics.start();
        metrics.end();
        assertThrows(IllegalStateException.class, () -> onAnotherThread(metrics::start));
        assertThrows(IllegalStateException.class, () -> onAnotherThread(metrics::close));
        assertTrue(metrics.get("time").isPresent());
        assertFalse(metrics.get("instructions").isPresent());
        assertTrue(metrics.whyAbsent("instructions").get().contains("clock"));
        metrics.close();
        metrics.close();
        assertThrows(IllegalStateException.class, metrics::start);
    }

    @Test
    void regionsLeakNoDescriptor() throws Throwable {
        Runnable many = () -> {
            for (int round = 0; round < 10_000; round++) {
                Region.enter("often").close();
                TLPCSensor.start("often");
                TLPCSensor.stop("often");
            }
        };
        Runnable few = () -> {
            Region.enter("often").close();
            TLPCSensor.start("often");
        };
        // The first rounds also open what is opened only once, such as the jars of classes that load late.
        many.run();
        int before = lastingDescriptors();
        many.run();
        for (int thread = 0; thread < 100; thread++) {
            onAnotherThread(few);
            TLPCSensor.stop("often");
        }
        int after = lastingDescriptors();
        assertTrue(after <= before, before + " descriptors became " + after);
    }

    /** The least of several counts, since the JVM's own threads open files for a moment. */
    private static int lastingDescriptors() throws InterruptedException {
        int least = Integer.MAX_VALUE;
        for (int count = 0; count < 10; count++) {
            least = Math.min(least, new File("/proc/self/fd").list().length);
            Thread.sleep(30);
        }
        return least;
    }

    @Test
    void theSensorOverlapsReadsAndConsumes() throws Throwable {
        assumeDuration();
        TLPCSensor.start("first");
        TLPCSensor.consume(5_000_000, DURATION);
        TLPCSensor.start("second");
        long soFar = TLPCSensor.read("first").get(DURATION);
        TLPCSensor.consume(5_000_000, DURATION);
        onAnotherThread(() -> TLPCSensor.stop("first"));
        TLPCSensor.stop("second");
        IndicatorPerLabel first = TLPCSensor.getIndicatorsPerIdentifier().get("first");
        assertTrue(0 < soFar && soFar < first.get(DURATION));
        assertFalse(first.containsKey(IndicatorPerLabel.KEY_INSTRUCTIONS));
        assertEquals(2, TLPCSensor.getIndicatorsPerIdentifier().size());
        assertThrows(NullPointerException.class, () -> TLPCSensor.stop("first"));
        assertThrows(IllegalStateException.class, () -> TLPCSensor.consume(1, IndicatorPerLabel.KEY_CYCLES));
    }

    @Test
    void theSensorCountsTheThreadThatStartedEvenAfterItsEnd() throws Throwable {
        assumeDuration();
        onAnotherThread(() -> {
            TLPCSensor.start("worker");
            spin(20_000_000);
        });
        spin(200_000_000);
        TLPCSensor.stop("worker");
        long duration = TLPCSensor.getIndicatorsPerIdentifier().get("worker").get(DURATION);
        assertTrue(15_000_000 < duration && duration < 200_000_000, duration + " ns");
    }

    /** Uses this many nanoseconds of CPU time, by the JVM's own clock. */
    private static void spin(long time) {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        for (long start = threads.getCurrentThreadCpuTime(); threads.getCurrentThreadCpuTime() - start < time; ) {}
    }

    private static void assumeDuration() {
        TLPCSensor.start("probe");
        boolean isCounted = TLPCSensor.read("probe").containsKey(DURATION);
        TLPCSensor.reset("probe");
        assumeTrue(isCounted, "SKIPPED: this user may not use perf");
    }

    @Test
    void reportsHaveBothLayouts(@TempDir Path directory) throws Exception {
        Path file = directory.resolve("report.json");
        IndicatorPerLabel figures = new IndicatorPerLabel();
        figures.put(DURATION, 20L);
        TLPCSensor.getIndicatorsPerIdentifier().put("a\"\n", figures);
        assertThrows(UncheckedIOException.class, () -> TLPCSensor.report(directory.toString()));
        TLPCSensor.report(file.toString());
        String expected = "{|>'test_measures': [|>>{|>>>'test_identifier': 'a\\'\\u000a',|>>>'measures': [|>>>>["
                + "|>>>>>{|>>>>>>'indicator': 'duration',|>>>>>>'value': 20|>>>>>}|>>>>]|>>>]|>>}|>]|}";
        assertEquals(expected.replace('|', '\n').replace('>', '\t').replace('\'', '"'), read(file));
        assertTrue(TLPCSensor.getIndicatorsPerIdentifier().isEmpty());

        TLPCSensor.getIndicatorsPerIdentifier().put("parse", figures);
        System.setProperty("rawpmc.tlpc.layout", "1.0");
        TLPCSensor.report(file.toString());
        System.clearProperty("rawpmc.tlpc.layout");
        assertEquals("{\n\t\"parse\": {\n\t\t\"duration\": 20\n\t}\n}", read(file));
    }

    private static String read(Path file) throws Exception {
        return new String(Files.readAllBytes(file), StandardCharsets.UTF_8);
    }
}
