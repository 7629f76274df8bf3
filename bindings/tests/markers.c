// Holds the counts and the cost of LIKWID's markers to their limits. It needs the emulator, and prints the
// figures.

#include "spin.h"

#include <likwid.h>
#include <rawpmc.h>
#include <stdlib.h>

// LIKWID's own marker takes 508,932 instructions, by docs/speed.md.
enum { LOOP = 2000001, ROUNDS = 1000, MOST_COST = 5089 };

static void expect(const char *tag, double loops) {
    int length = 1, calls;
    double instructions, seconds;
    LIKWID_MARKER_GET(tag, &length, &instructions, &seconds, &calls);
    printf("%s %.0f, ", tag, instructions);
    if (length != 1 || !(__builtin_fabs(instructions - loops * LOOP) < 100))
        exit(1);
}

static void expect_cheap(const char *what, rawpmc_metrics *ruler) {
    uint64_t cost;
    rawpmc_metrics_start(ruler);
    for (int round = 0; round < ROUNDS; round++) {
        LIKWID_MARKER_START("empty");
        LIKWID_MARKER_STOP("empty");
    }
    rawpmc_metrics_end(ruler);
    rawpmc_metrics_get(ruler, "instructions", &cost);
    printf("cost %s %lu, ", what, cost / ROUNDS);
    if (cost / ROUNDS > MOST_COST)
        exit(1);
}

int main(void) {
    LIKWID_MARKER_INIT;
    printf("likwid.h: ");
    LIKWID_MARKER_START("all");
    LIKWID_MARKER_START("first");
    SPIN();
    LIKWID_MARKER_START("second");
    SPIN();
    LIKWID_MARKER_STOP("first");
    SPIN();
    SPIN();
    LIKWID_MARKER_STOP("second");
    LIKWID_MARKER_STOP("all");
    expect("first", 2);
    expect("second", 3);
    expect("all", 4);

    rawpmc_metrics *ruler;
    rawpmc_metrics_open(&ruler, NULL);
    expect_cheap("alone", ruler);
    LIKWID_MARKER_START("around");
    expect_cheap("nested", ruler);
    LIKWID_MARKER_STOP("around");
    LIKWID_MARKER_CLOSE;
    printf("\n");
}
