// rawpmc.h: a region that declares its work, so that it has a place on the roofline with no PMU.
//
// cc -O2 work.c $(pkg-config --cflags --libs rawpmc) && taskset -c 1 rawpmc roofline -- ./a.out

#include <rawpmc.h>

enum { LENGTH = 1000, ROUNDS = 5000 };
double x[LENGTH], y[LENGTH];

int main(void) {
    rawpmc_region_start("daxpy");
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < LENGTH; i++)
            y[i] += 3.0 * x[i];
    // Both vectors stay in L1. An element takes two operations, two loads and a store.
    rawpmc_work("flops", UINT64_C(2) * LENGTH * ROUNDS);
    rawpmc_work("l1-bytes", UINT64_C(24) * LENGTH * ROUNDS);
    rawpmc_region_stop("daxpy");
    return 0;
}
