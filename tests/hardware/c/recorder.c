// recorder CPU: prints, as JSON, what perf.h counts on that CPU for a million nops.

#include <inttypes.h>

#include "nops.h"
#include "perf.h"

int main(int argc, char **argv) {
    PerfRecorder recorder;
    perf_start_recording(&recorder, (size_t)atol(argv[argc - 1]));
    for (int round = 0; round < 1000; round++)
        THOUSAND_NOPS();
    const PerfResult result = perf_stop_recording(&recorder);
    printf("[%" PRIu64 ", %" PRIu64 ", %" PRIu64 "]\n", result.cache_loads, result.cache_misses,
           result.cpu_cycles);
}
