package rawpmc.internal;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** The native files of the jar, and the threads that they can count. It is not for programs. */
public final class Library {
    private static boolean isLoaded;

    private Library() {}

    /** Loads the JNI library, once. */
    public static synchronized void load() {
        if (isLoaded) {
            return;
        }
        Path library = unpack("librawpmc_jni.so");
        try {
            System.load(library.toString());
            isLoaded = true;
        } catch (UnsatisfiedLinkError error) {
            throw new UnsatisfiedLinkError(
                    error.getMessage()
                            + "\n  try: x86-64 Linux, and a -Djava.io.tmpdir that is not mounted noexec");
        } finally {
            library.toFile().delete();
            library.getParent().toFile().delete();
        }
    }

    /** Copies a file of the jar into a new directory that only this user can enter. */
    public static Path unpack(String name) {
        try (InputStream content = Library.class.getResourceAsStream("/rawpmc/linux-x86_64/" + name)) {
            Path file = Files.createTempDirectory("rawpmc").resolve(name).toAbsolutePath();
            Files.copy(content, file);
            return file;
        } catch (IOException error) {
            throw new UncheckedIOException("cannot unpack " + name + "; try: -Djava.io.tmpdir", error);
        }
    }

    /** Counters follow the kernel's threads, and a virtual one moves between those. */
    public static void requirePlatformThread() {
        // Thread.isVirtual is of Java 21, and reflection here would be counted.
        String type = Thread.currentThread().getClass().getName();
        if (type.startsWith("java.lang.") && type.endsWith("VirtualThread")) {
            throw new IllegalStateException("a virtual thread cannot be counted\n  try: a platform thread");
        }
    }
}
