package rawpmc;

import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import rawpmc.internal.Library;

/** The settings and results of all {@link Region}s, and the {@code rawpmc} command that the jar carries. */
public final class Rawpmc {
    /** Values of {@code rawpmc_format}. */
    private static final int TABLE = 0, JSON = 2;

    private static Path command;

    private Rawpmc() {}

    /** Chooses what regions count. Call it before the first one. With null for {@code events}, the default ones. */
    public static void configure(String events, boolean energy) {
        Native.configure(events == null ? null : Native.bytes(events), energy);
    }

    /** The table of every call that has ended, on all threads. */
    public static String table() {
        return Native.text(Native.report(TABLE));
    }

    /** The same results as a JSON document. */
    public static String json() {
        return Native.text(Native.report(JSON));
    }

    /** Saves them: as JSON if the path ends in .json, as CSV for .csv, and else as the table. */
    public static void save(String path) {
        Native.save(Native.bytes(path));
    }

    /** Forgets every call that has ended, such as those of a warm-up. Open regions stay open. */
    public static void reset() {
        Native.reset();
    }

    /** The path of a copy of the command, which lasts until the JVM exits. */
    public static synchronized Path command() {
        if (command == null) {
            File file = Library.unpack("rawpmc").toFile();
            file.getParentFile().deleteOnExit();
            file.deleteOnExit();
            file.setExecutable(true);
            command = file.toPath();
        }
        return command;
    }

    /** Runs the command, so that {@code java -jar rawpmc.jar doctor} is {@code rawpmc doctor}. */
    public static void main(String[] arguments) throws IOException, InterruptedException {
        List<String> words = new ArrayList<>(Arrays.asList(arguments));
        words.add(0, command().toString());
        System.exit(new ProcessBuilder(words).inheritIO().start().waitFor());
    }
}
