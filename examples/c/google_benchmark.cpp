// google_benchmark.hpp: one line puts the events of an iteration in a benchmark's counters.
//
// c++ -O2 google_benchmark.cpp $(pkg-config --cflags --libs rawpmc benchmark) && RAWPMC_GROUP=branch ./a.out

#include <algorithm>
#include <numeric>

#include <rawpmc/google_benchmark.hpp>

static void sort(benchmark::State &state) {
    std::vector<int> numbers(static_cast<size_t>(state.range(0)));
    RAWPMC_COUNT(state)
    for (auto _ : state) {
        state.PauseTiming();
        std::iota(numbers.rbegin(), numbers.rend(), 0);
        state.ResumeTiming();
        std::sort(numbers.begin(), numbers.end());
    }
}
BENCHMARK(sort)->Arg(10000)->Threads(1)->Threads(4);

BENCHMARK_MAIN();
