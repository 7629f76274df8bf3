package rawpmc.junit;

import java.lang.reflect.Method;
import org.junit.jupiter.api.extension.DynamicTestInvocationContext;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.InvocationInterceptor;
import org.junit.jupiter.api.extension.ReflectiveInvocationContext;
import rawpmc.Region;

/**
 * Makes each test a named region: {@code @ExtendWith(RawpmcExtension.class)}.
 *
 * <p>The region is called {@code package.Class.method}, and leaves out the {@code @BeforeEach} and {@code @AfterEach}
 * methods. The repetitions of a test, its sets of parameters and its dynamic tests are calls of one region.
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

    @SuppressWarnings("try")
    private static void measure(Invocation<Void> test, ExtensionContext context) throws Throwable {
        try (Region region = Region.enter(nameOf(context))) {
            test.proceed();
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
