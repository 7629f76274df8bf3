// google_benchmark.hpp. Each iteration that is timed causes one page fault.

#include <rawpmc/google_benchmark.hpp>

#include "fresh_page.h"

static void paused(benchmark::State &state) {
    RAWPMC_COUNT(state)
    for (auto _ : state) {
        state.PauseTiming();
        touch_fresh_page();
        state.ResumeTiming();
        touch_fresh_page();
    }
    state.counters["own"] = 1;
}
BENCHMARK(paused)->Iterations(1000)->Threads(1)->Threads(4);

static void batches(benchmark::State &state) {
    RAWPMC_COUNT_WITH(state, rawpmc::Options().events("page-faults"))
    while (state.KeepRunningBatch(state.range(0)))
        for (int page = 0; page < state.range(0); page++)
            touch_fresh_page();
}
BENCHMARK(batches)->Iterations(1000)->Arg(1)->Arg(300);

static void misspelt(benchmark::State &state) {
    RAWPMC_COUNT_WITH(state, rawpmc::Options().events("no-such-event"))
    for (auto _ : state)
        touch_fresh_page();
}
BENCHMARK(misspelt)->Threads(2);

static void semicolon(benchmark::State &state) {
    RAWPMC_COUNT(state);
    for (auto _ : state)
        touch_fresh_page();
}
BENCHMARK(semicolon);

BENCHMARK_MAIN();
