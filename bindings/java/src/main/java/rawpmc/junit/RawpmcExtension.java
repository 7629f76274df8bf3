package rawpmc.junit;

import java.lang.reflect.Method;
import org.junit.jupiter.api.extension.DynamicTestInvocationContext;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.InvocationInterceptor;
import org.junit.jupiter.api.extension.ReflectiveInvocationContext;
import org.opentest4j.TestAbortedException;
import rawpmc.Region;

/**
 * Makes each test a named region: {@code @ExtendWith(RawpmcExtension.class)}.
 *
 * <p>The region is called {@code package.Class.method}, and leaves out the {@code @BeforeEach} and {@code @AfterEach}
 * methods. The repetitions of a test, its sets of parameters and its dynamic tests are calls of one region. The call of a
 * test that fails is invalid.
 */
public final class RawpmcExtension implements InvocationInterceptor {
    /** JUnit calls this. */
    public RawpmcExtension() {}

    @Override
    public void interceptTestMethod(
            Invocation<Void> test, ReflectiveInvocationContext<Method> method, ExtensionContext context)
            throws Throwable {
        measure(test, context);
    }

    @Override
    public void interceptTestTemplateMethod(
            Invocation<Void> test, ReflectiveInvocationContext<Method> method, ExtensionContext context)
            throws Throwable {
        measure(test, context);
    }

    @Override
    public void interceptDynamicTest(
            Invocation<Void> test, DynamicTestInvocationContext dynamic, ExtensionContext context)
            throws Throwable {
        measure(test, context);
    }

    private static void measure(Invocation<Void> test, ExtensionContext context) throws Throwable {
        Region region = Region.enter(nameOf(context));
        try {
            test.proceed();
            region.close();
        } catch (TestAbortedException unmetAssumption) {
            // An invalid call would keep every gate from passing on a machine that always skips this test.
            region.close();
            throw unmetAssumption;
        } finally {
            region.cutShort();
        }
    }

    /** A dynamic test has no method of its own, and takes its factory's. */
    private static String nameOf(ExtensionContext context) {
        if (!context.getTestMethod().isPresent()) {
            return nameOf(context.getParent().get());
        }
        return context.getRequiredTestClass().getName() + "." + context.getRequiredTestMethod().getName();
    }
}
