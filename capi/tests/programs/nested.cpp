// Regions of metrics.h inside another, on a software event, with every allocation counted.

#include "metrics.h"

#include "check.h"

static size_t allocations;

#ifdef __GLIBC__
extern "C" void *__libc_malloc(size_t size);
extern "C" void *malloc(size_t size) noexcept {
    allocations++;
    return __libc_malloc(size);
}
#endif

static void measure(Metrics &outer, Metrics &inner) {
    getMetricsStart(outer);
    for (int call = 0; call < 100; call++) {
        getMetricsStart(inner);
        getMetricsEnd(inner);
    }
    getMetricsEnd(outer);
}

int main() {
    Metrics outer, inner(std::vector<std::string>{"task-clock"});
    measure(outer, inner);
    const size_t before = allocations;
    measure(outer, inner);
    CHECK(allocations == before && inner.metrics[0] != RAWPMC_NO_COUNT);

    // The original is started again, and the copy keeps the first region.
    getMetricsStart(inner);
    Metrics copy = inner;
    for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 20;) {
    }
    getMetricsStart(inner);
    getMetricsEnd(inner);
    getMetricsEnd(copy);
    CHECK(copy.metrics[0] != RAWPMC_NO_COUNT && copy.metrics[0] > inner.metrics[0]);
}
