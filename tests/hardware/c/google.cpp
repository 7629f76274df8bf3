// A thousand instructions under google/benchmark, with and without as many more while it is paused.

#include <rawpmc/google_benchmark.hpp>

#include "nops.h"

static void nops(benchmark::State &state) {
    RAWPMC_COUNT(state)
    for (auto _ : state)
        THOUSAND_NOPS();
}
// The loop must outlast several turns of the events at the counters, which take 4 ms each.
BENCHMARK(nops)->Iterations(500000)->Threads(1)->Threads(4);

static void paused(benchmark::State &state) {
    RAWPMC_COUNT(state)
    for (auto _ : state) {
        state.PauseTiming();
        THOUSAND_NOPS();
        state.ResumeTiming();
        THOUSAND_NOPS();
    }
}
BENCHMARK(paused)->Iterations(50)->Threads(1)->Threads(4);

BENCHMARK_MAIN();
