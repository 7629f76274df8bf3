// A replacement for the perf.h of numeric-linalg, over librawpmc. C11, or C++.
//
// It counts the calling thread, in user mode, while it runs on one CPU. A PerfResult cannot mark a count as
// absent, so if there is none the program ends with status 1, as it does with the original.

#ifndef PERF_H_
#define PERF_H_

#include <assert.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../compat_support.h"

enum { CACHE_LOADS, CACHE_MISSES, CPU_CYCLES, PERF_EVENT_COUNT };

typedef struct {
    uint64_t cache_loads, cache_misses, cpu_cycles;
} PerfResult;

typedef struct {
    int fds[PERF_EVENT_COUNT]; // always -1: the library owns the descriptors
    rawpmc_metrics *handle;
} PerfRecorder;

#define RAWPMC_L1D_READ(result) (PERF_COUNT_HW_CACHE_L1D | PERF_COUNT_HW_CACHE_OP_READ << 8 | (result) << 16)

static const uint32_t perf_event_types[PERF_EVENT_COUNT] = {PERF_TYPE_HW_CACHE, PERF_TYPE_HW_CACHE,
                                                            PERF_TYPE_HARDWARE};
static const uint64_t perf_event_configs[PERF_EVENT_COUNT] = {
    RAWPMC_L1D_READ(PERF_COUNT_HW_CACHE_RESULT_ACCESS), RAWPMC_L1D_READ(PERF_COUNT_HW_CACHE_RESULT_MISS),
    PERF_COUNT_HW_CPU_CYCLES};
static const char *const perf_event_str[PERF_EVENT_COUNT] = {"CACHE_LOADS", "CACHE_MISSES", "CPU_CYCLES"};

#undef RAWPMC_L1D_READ

static inline void rawpmc_perf_require(bool holds, const char *action, size_t event) {
#ifdef RAWPMC_DISABLE
    holds = true;
#endif
    if (!holds) {
        fprintf(stderr, "ERROR: Couldn't %s %s!\n", action, perf_event_str[event]);
        exit(EXIT_FAILURE);
    }
}

// (size_t)-1 is any CPU. The thread is not pinned.
static inline void perf_start_recording(PerfRecorder *pr, size_t cpu_id) {
    rawpmc_compat_event events[PERF_EVENT_COUNT];
    for (size_t i = 0; i < PERF_EVENT_COUNT; i++) {
        const rawpmc_compat_event event = {perf_event_types[i], perf_event_configs[i], 3};
        events[i] = event;
        pr->fds[i] = -1;
    }
    pr->handle = rawpmc_compat_open_on_cpu(events, PERF_EVENT_COUNT, cpu_id);
    for (size_t i = 0; i < PERF_EVENT_COUNT; i++)
        rawpmc_perf_require(rawpmc_compat_is_open(pr->handle, i), "open perf event", i);
    rawpmc_metrics_start(pr->handle);
}

static inline PerfResult perf_stop_recording(PerfRecorder *pr) {
    rawpmc_metrics_end(pr->handle);
    uint64_t counts[PERF_EVENT_COUNT];
    rawpmc_compat_read(pr->handle, counts, PERF_EVENT_COUNT);
    for (size_t i = 0; i < PERF_EVENT_COUNT; i++)
        rawpmc_perf_require(counts[i] != RAWPMC_NO_COUNT, "read perf counter for", i);
    rawpmc_metrics_close(pr->handle);
    pr->handle = NULL;
    const PerfResult result = {counts[CACHE_LOADS], counts[CACHE_MISSES], counts[CPU_CYCLES]};
    return result;
}

#endif
