/* How a C contender is measured: the twin of src/harness.rs, which gives the reasons. */
#ifndef HARNESS_H
#define HARNESS_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 15, EMPTY_REGIONS = 101 };

static inline void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s\n", what);
        exit(1);
    }
}

static int is_timed;

static inline uint64_t ruler(void) {
    struct timespec now;
    if (is_timed && clock_gettime(CLOCK_MONOTONIC, &now) == 0)
        return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    uint64_t total;
    require(read(STDIN_FILENO, &total, sizeof total) == sizeof total, "benches/compare runs this program");
    return total;
}

/* The statement runs `batch` regions. */
#define TIME_BATCHES(regions, ...)                                                \
    do {                                                                          \
        uint64_t least[2] = {UINT64_MAX, UINT64_MAX};                             \
        for (int round = 0; round < 2 * ROUNDS; round++) {                        \
            long batch = (regions) << round % 2;                                  \
            uint64_t before = ruler();                                            \
            __VA_ARGS__;                                                          \
            uint64_t took = ruler() - before;                                     \
            least[round % 2] = took < least[round % 2] ? took : least[round % 2]; \
        }                                                                         \
        printf("ruler %" PRIu64 " %" PRIu64 "\n", least[0], least[1]);            \
    } while (0)

/* The statement runs one region. */
#define TIME(regions, ...) TIME_BATCHES(regions, for (volatile long left = batch; left; left = left - 1) { __VA_ARGS__; })

static inline int ascending(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static inline void report_empty(uint64_t counts[EMPTY_REGIONS]) {
    qsort(counts, EMPTY_REGIONS, sizeof *counts, ascending);
    printf("empty %" PRIu64 "\n", counts[EMPTY_REGIONS / 2]);
}

/* Each contender's own part. `events` are in perf's spelling, separated by commas. */
static void contend(const char *name, char *events, long regions);

int main(int count, char **arguments) {
    require(count == 4, "benches/compare runs this program");
    is_timed = getenv("RULER") != NULL;
    long regions = atol(arguments[3]);
    if (strcmp(arguments[1], "loop") == 0)
        TIME(regions, (void)0);
    else
        contend(arguments[1], arguments[2], regions);
    return 0;
}

#endif
