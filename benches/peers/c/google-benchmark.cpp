// google/benchmark's cheapest way to time a part of a loop.
#include "harness.h"

#include <benchmark/benchmark.h>

static void contend(const char *, char *, long regions) {
    auto scopes = [regions](benchmark::State &state) {
        for (auto _ : state)
            TIME(regions, state.PauseTiming(), state.ResumeTiming());
    };
    benchmark::RegisterBenchmark("scope", scopes)->Iterations(1);
    benchmark::RunSpecifiedBenchmarks();
}
