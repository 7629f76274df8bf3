package rawpmc;

import rawpmc.internal.Library;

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
        final Thread thread = Thread.currentThread();
        Region innermost;
    }

    private static final ThreadLocal<Stack> STACK = ThreadLocal.withInitial(() -> {
        Library.requirePlatformThread();
        return new Stack();
    });

    static {
        // The JVM links code when it first runs it, which would otherwise be inside the first region.
        new Region(new Stack(), "", null, false).close();
    }

    private final String name;
    private final byte[] bytes;
    private final Stack stack;
    private final Region outer;
    private boolean isClosed;

    private Region(Stack stack, String name, byte[] bytes, boolean isProcessWide) {
        this.stack = stack;
        this.name = name;
        this.bytes = bytes;
        outer = stack.innermost;
        Native.enter(bytes, isProcessWide);
        stack.innermost = this;
    }

    /** Enters the region {@code name}, inside whichever is open. It counts this thread alone. */
    public static Region enter(String name) {
        return new Region(STACK.get(), name, Native.bytes(name), false);
    }

    /** The same for all threads of the JVM, with its compilers and collectors. Each end takes system calls. */
    public static Region enterProcessWide(String name) {
        return new Region(STACK.get(), name, Native.bytes(name), true);
    }

    /**
     * Leaves the region. Calls inside it that are still open end as invalid. Once it has ended, this does nothing.
     *
     * @throws IllegalStateException on another thread
     */
    @Override
    public void close() {
        end(true);
    }

    /** Leaves the region as {@link #close} does, but the call is invalid. It is for work that has failed. */
    public void cutShort() {
        end(false);
    }

    private void end(boolean isComplete) {
        if (stack.thread != Thread.currentThread()) {
            throw new IllegalStateException("region `" + name + "` belongs to another thread");
        }
        if (isClosed) {
            return;
        }
        while (stack.innermost != this) {
            stack.innermost.cutShort();
        }
        if (isComplete) {
            Native.leave(bytes);
        } else {
            Native.cutShort();
        }
        stack.innermost = outer;
        isClosed = true;
    }
}
