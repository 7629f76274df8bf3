// perf.h: L1 loads, L1 misses and cycles of a strided sum, while the thread is on one CPU or on any.
//
// cc -O2 perf_recorder.c $(pkg-config --cflags --libs rawpmc) && taskset -c 0 ./a.out [CPU]

#include <inttypes.h>

#include "perf.h"

enum { SIZE = 1 << 18, STRIDE = 17 };
static volatile int data[SIZE];

int main(int argc, char **argv) {
    PerfRecorder recorder;
    perf_start_recording(&recorder, argc > 1 ? strtoul(argv[1], NULL, 10) : (size_t)-1);
    int sum = 0;
    for (int i = 0; i < SIZE; i++)
        sum += data[i * STRIDE % SIZE];
    const PerfResult result = perf_stop_recording(&recorder);

    printf("loads %" PRIu64 ", misses %" PRIu64 ", cycles %" PRIu64 "\n", result.cache_loads,
           result.cache_misses, result.cpu_cycles);
    return sum;
}
