package rawpmc;

/**
 * One call of a named region. The calls of all threads are added up, and {@code rawpmc run} prints them.
 *
 * <pre>{@code
 * try (Region region = Region.enter("sort")) {
 *     Arrays.sort(data);
 * }
 * }</pre>
 */
public final class Region implements AutoCloseable {
    /** The innermost open call of a thread. */
    private static final class Stack {
        final Thread thread = Native.platformThread();
        Region innermost;
    }

    private static final ThreadLocal<Stack> STACK = ThreadLocal.withInitial(Stack::new);

    private final String name;
    private final byte[] bytes;
    private final Stack stack = STACK.get();
    private final Region outer = stack.innermost;
    private boolean isClosed;

    private Region(String name, boolean isProcessWide) {
        this.name = name;
        bytes = Native.bytes(name);
        Native.enter(bytes, isProcessWide);
        stack.innermost = this;
    }

    /** Enters the region {@code name}, inside whichever is open. It counts this thread alone. */
    public static Region enter(String name) {
        return new Region(name, false);
    }

    /** The same for all threads of the JVM, with its compilers and collectors. Each end takes system calls. */
    public static Region enterProcessWide(String name) {
        return new Region(name, true);
    }

    /**
     * Leaves the region. A second call does nothing.
     *
     * @throws IllegalStateException on another thread, or while a region inside it is open. No region ends then.
     */
    @Override
    public void close() {
        if (stack.thread != Thread.currentThread()) {
            throw new IllegalStateException("region `" + name + "` belongs to another thread");
        }
        if (stack.innermost == this) {
            Native.leave(bytes);
            stack.innermost = outer;
            isClosed = true;
        } else if (!isClosed) {
            throw new IllegalStateException(
                    "region `" + name + "` cannot end before `" + stack.innermost.name + "`, which is inside it");
        }
    }
}
