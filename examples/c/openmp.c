// Three OpenMP threads with unequal work: a region of all threads, and one that each thread enters.
//
//     cc -O2 -fopenmp openmp.c $(pkg-config --cflags --libs rawpmc)
//     OMP_WAIT_POLICY=passive ./a.out

#include <rawpmc.h>

// Executes two instructions in each round.
static void spin(long rounds) { __asm__ __volatile__("1: dec %0\n jnz 1b" : "+r"(rounds)); }

int main(void) {
    rawpmc_process_region_start("solve");
#pragma omp parallel for num_threads(3) schedule(static, 1)
    for (long share = 1; share <= 3; share++) {
        rawpmc_region_start("work");
        spin(400000 * share);
        rawpmc_region_stop("work");
    }
    rawpmc_region_stop("solve");

    rawpmc_report *report;
    if (rawpmc_regions_report(&report) != RAWPMC_OK)
        return 1;
    rawpmc_report_print(report, RAWPMC_TABLE, stdout);
    rawpmc_report_free(report);
    return 0;
}
