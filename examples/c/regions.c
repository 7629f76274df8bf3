// rawpmc.h: named regions, nested and called many times.
//
// cc -O2 regions.c $(pkg-config --cflags --libs rawpmc) && ./a.out

#include <rawpmc.h>

enum { SIZE = 256, ROUNDS = 10 };
static volatile int matrix[SIZE][SIZE];

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        rawpmc_region_start("fill");

        rawpmc_region_start("by rows");
        for (int i = 0; i < SIZE * SIZE; i++)
            matrix[i / SIZE][i % SIZE] = round;
        rawpmc_region_stop("by rows");

        rawpmc_region_start("by columns");
        for (int i = 0; i < SIZE * SIZE; i++)
            matrix[i % SIZE][i / SIZE] = round;
        rawpmc_region_stop("by columns");

        rawpmc_region_stop("fill");
    }

    rawpmc_report *report;
    const bool printed = rawpmc_regions_report(&report) == RAWPMC_OK &&
                         rawpmc_report_print(report, RAWPMC_TABLE, stdout) == RAWPMC_OK;
    if (!printed)
        fprintf(stderr, "error: %s\n", rawpmc_error_message());
    rawpmc_report_free(report);
    return !printed;
}
