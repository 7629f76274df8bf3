// PerfEvent.hpp: one row for each number of threads.
//
// g++ -O2 -pthread perfevent_threads.cpp $(pkg-config --cflags --libs rawpmc) && ./a.out [COUNT]

#include <cstdlib>
#include <thread>

#include "PerfEvent.hpp"

static void add_up(uint64_t count) {
    volatile uint64_t sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum = sum + i;
}

int main(int argc, char **argv) {
    const uint64_t count = argc > 1 ? strtoul(argv[1], nullptr, 10) : 10000000;
    BenchmarkParameters parameters("sum");
    for (unsigned threads = 1; threads <= 4; threads++) {
        parameters.setParam("threads", threads);
        PerfEventBlock block(count, parameters, threads == 1);
        std::vector<std::thread> workers(threads);
        for (std::thread &worker : workers)
            worker = std::thread(add_up, count);
        for (std::thread &worker : workers)
            worker.join();
    }
}
