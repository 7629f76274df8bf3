// LIKWID's markers, used in every right and wrong way. It needs no counters.

#define _DEFAULT_SOURCE
#include "check.h"

#include <likwid.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

// Causes exactly this many page faults.
static void touch(size_t pages) {
    volatile char *memory = mmap(NULL, pages * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * 4096, MADV_NOHUGEPAGE);
    for (size_t page = 0; page < pages; page++)
        memory[page * 4096] = 1;
}

static void expect(const char *tag, int calls, double faults) {
    int length = 4, counted = -1;
    double events[4], seconds = -1;
    LIKWID_MARKER_GET(tag, &length, events, &seconds, &counted);
    CHECK(length == 1 && counted == calls && (seconds > 0) == (calls > 0));
    CHECK(events[0] >= faults && events[0] < faults + 20);
}

// It has asked for the default events, and there are no counters.
static void expect_no_counts(void) {
    int length = 3;
    double events[4] = {0};
    LIKWID_MARKER_START("a");
    LIKWID_MARKER_STOP("a");
    LIKWID_MARKER_GET("a", &length, events, NULL, NULL);
    CHECK(length == 0 && isnan(events[0]) && isnan(events[2]) && events[3] == 0);
}

int main(void) {
    if (!getenv("RAWPMC_EVENTS")) {
        expect_no_counts();
        return 0;
    }
    LIKWID_MARKER_INIT;
    CHECK(LIKWID_MARKER_STOP("early") == -EFAULT);
    CHECK(LIKWID_MARKER_REGISTER("a") == 0);
    expect("a", 0, 0);

    LIKWID_MARKER_START("all");
    LIKWID_MARKER_START("a");
    touch(100);
    rawpmc_work("items", 1);
    LIKWID_MARKER_START("b");
    touch(200);
    rawpmc_work("items", 2);
    LIKWID_MARKER_START("c");
    CHECK(LIKWID_MARKER_STOP("a") == 0);
    touch(400);
    rawpmc_work("items", 4);
    LIKWID_MARKER_STOP("b");
    touch(800);
    LIKWID_MARKER_STOP("c");
    CHECK(LIKWID_MARKER_RESET("all") == -EFAULT);
    CHECK(LIKWID_MARKER_STOP("b") == -EFAULT);
    CHECK(LIKWID_MARKER_START(NULL) == -EFAULT);

    LIKWID_MARKER_START("twice");
    touch(100);
    LIKWID_MARKER_START("twice");
    touch(200);
    LIKWID_MARKER_STOP("twice");
    LIKWID_MARKER_STOP("all");
    expect("a", 1, 300);
    expect("b", 1, 600);
    expect("c", 1, 1200);
    expect("twice", 1, 200);
    expect("all", 1, 1800);

    // Outside all others, it is the same region.
    LIKWID_MARKER_START("b");
    LIKWID_MARKER_STOP("b");
    expect("b", 2, 600);

    CHECK(LIKWID_MARKER_RESET("c") == 0);
    expect("c", 0, 0);
    LIKWID_MARKER_START("c");
    touch(100);
    LIKWID_MARKER_STOP("c");
    expect("c", 1, 100);
    LIKWID_MARKER_SWITCH;
    CHECK(LIKWID_MARKER_WRITE_FILE("so-far.json") == 0 && LIKWID_MARKER_WRITE_FILE(NULL) == -EFAULT);
    NVMON_MARKER_START("gpu");

    const int cpu = likwid_getProcessorId();
    CHECK(likwid_pinThread(cpu) && likwid_getProcessorId() == cpu);
    CHECK(!likwid_pinProcess(-1) && !likwid_pinProcess(8191) && !likwid_pinProcess(8192));
    LIKWID_MARKER_CLOSE;
}
