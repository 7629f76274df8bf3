import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import java.util.stream.Stream;
import org.junit.jupiter.api.Disabled;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.extension.TestExecutionExceptionHandler;
import rawpmc.Region;
import rawpmc.junit.RawpmcExtension;

/** One test of each kind. {@code regions.txt} has the regions that they must give. */
@ExtendWith(RawpmcExtension.class)
class ExtensionTest {
    /** It hides the failure of {@link #fails} from Maven, after the extension has seen it. */
    @RegisterExtension
    static final TestExecutionExceptionHandler FORGIVING = (context, failure) -> {
        if (!(failure instanceof ArithmeticException)) {
            throw failure;
        }
    };

    @Test
    void fails() {
        throw new ArithmeticException();
    }

    @Test
    void isAborted() {
        assumeTrue(false);
    }

    @Test
    @Disabled
    void isDisabled() {}

    @Test
    void leavesARegionOpen() {
        Region.enter("open");
    }

    @Test
    @Timeout(value = 600, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
    void runsOnAnotherThread() {
        Region.enter("inside").close();
    }

    @TestFactory
    Stream<DynamicTest> isDynamic() {
        return Stream.of("one", "two").map(name -> dynamicTest(name, () -> {}));
    }

    @Nested
    class Inner {
        @Test
        void isNested() {}
    }
}
