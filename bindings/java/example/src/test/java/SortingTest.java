import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.Arrays;
import java.util.stream.IntStream;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import rawpmc.Region;
import rawpmc.junit.RawpmcExtension;

/** Each test is a region. Run it with {@code rawpmc run -- mvn test}. */
@ExtendWith(RawpmcExtension.class)
class SortingTest {
    /** A shuffle of the numbers from 0 to 10,006. */
    private final int[] numbers = IntStream.range(0, 10_007).map(index -> index * 7919 % 10_007).toArray();

    @RepeatedTest(3)
    void sorts() {
        Arrays.sort(numbers);
        assertEquals(42, numbers[42]);
    }

    @Test
    void searches() {
        try (Region region = Region.enter("prepare")) {
            Arrays.sort(numbers);
        }
        assertEquals(42, Arrays.binarySearch(numbers, 42));
    }
}
