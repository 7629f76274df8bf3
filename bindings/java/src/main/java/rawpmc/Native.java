package rawpmc;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import rawpmc.internal.Library;

/** The calls of librawpmc, which {@code native.c} makes. */
final class Native {
    /** The most bytes in a name or a path. */
    static final int LONGEST_TEXT = 4095;

    /** Values of {@code rawpmc_status}. */
    private static final int INVALID_INPUT = 2, IO_ERROR = 4;

    static {
        Library.load();
    }

    private Native() {}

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

    /** With null for the name, this and {@link #leave} do nothing. */
    static native void enter(byte[] name, boolean isProcessWide);

    static native void leave(byte[] name);

    static native void cutShort();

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
