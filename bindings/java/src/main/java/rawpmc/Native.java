package rawpmc;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/** The calls of librawpmc, which {@code native.c} makes. */
final class Native {
    /** The most bytes in a name or a path. */
    static final int LONGEST_TEXT = 4095;

    /** Values of {@code rawpmc_status}. */
    private static final int INVALID_INPUT = 2, IO_ERROR = 4;

    static {
        Path library = unpack("librawpmc_jni.so");
        try {
            System.load(library.toString());
        } catch (UnsatisfiedLinkError error) {
            throw new UnsatisfiedLinkError(
                    error.getMessage()
                            + "\n  try: x86-64 Linux, and a -Djava.io.tmpdir that is not mounted noexec");
        } finally {
            library.toFile().delete();
            library.getParent().toFile().delete();
        }
    }

    private Native() {}

    /** Copies a file of the jar into a new directory that only this user can enter. */
    static Path unpack(String name) {
        try (InputStream content = Native.class.getResourceAsStream("linux-x86_64/" + name)) {
            Path file = Files.createTempDirectory("rawpmc").resolve(name).toAbsolutePath();
            Files.copy(content, file);
            return file;
        } catch (IOException error) {
            throw new UncheckedIOException("cannot unpack " + name + "; try: -Djava.io.tmpdir", error);
        }
    }

    /** The text as C takes it. */
    static byte[] bytes(String text) {
        if (text.indexOf('\0') >= 0) {
            throw new IllegalArgumentException("a name cannot hold a NUL");
        }
        byte[] bytes = text.concat("\0").getBytes(StandardCharsets.UTF_8);
        if (bytes.length > LONGEST_TEXT + 1) {
            throw new IllegalArgumentException("a name may have at most " + LONGEST_TEXT + " bytes");
        }
        return bytes;
    }

    static String text(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }

    /** The current thread. Counters follow the kernel's threads, and a virtual one moves between those. */
    static Thread platformThread() {
        Thread thread = Thread.currentThread();
        // Thread.isVirtual is of Java 21, and reflection here would be counted.
        if (thread.getClass().getName().endsWith("VirtualThread")) {
            throw new IllegalStateException("a virtual thread cannot be counted\n  try: a platform thread");
        }
        return thread;
    }

    /** C calls this to throw. */
    private static void fail(int status, byte[] code, byte[] message) {
        switch (status) {
            case INVALID_INPUT:
                throw new IllegalArgumentException(text(message));
            case IO_ERROR:
                throw new UncheckedIOException(new IOException(text(message)));
            default:
                throw new RawpmcException(text(message), text(code));
        }
    }

    /** C calls these two, and subtracts what they count from every region. */
    private static void emptyRegions(boolean nested) {
        Region outer = Region.enter("outer");
        if (nested) {
            Region.enter("inner").close();
        }
        outer.close();
    }

    private static void emptyRegion(long handle) {
        Metrics lent = new Metrics(handle);
        lent.start();
        lent.end();
    }

    static native void enter(byte[] name, boolean isProcessWide);

    static native void leave(byte[] name);

    static native void configure(byte[] events, boolean energy);

    static native byte[] report(int format);

    static native void save(byte[] path);

    static native void reset();

    static native long open(byte[] events, boolean withKernel, boolean energy, boolean isLenient);

    static native void close(long handle);

    static native void start(long handle);

    static native void end(long handle);

    static native long get(long handle, byte[] name);

    static native double joules(long handle, byte[] domain);

    static native byte[] energyCaveat(long handle, byte[] domain);

    static native int verdict(long handle);

    static native byte[] reason(long handle);

    static native boolean hasCounters(long handle);

    static native byte[] lastMessage();
}
