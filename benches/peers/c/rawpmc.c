/* RAWPMC_BACKEND and RAWPMC_EVENTS choose what is counted. */
#include "harness.h"

#include <rawpmc.h>

static void one_region(long regions) {
    rawpmc_metrics *metrics;
    require(rawpmc_metrics_open(&metrics, NULL) == RAWPMC_OK, "rawpmc does not count");
    TIME(regions, rawpmc_metrics_start(metrics), rawpmc_metrics_end(metrics));
    uint64_t counts[EMPTY_REGIONS];
    for (int i = 0; i < EMPTY_REGIONS; i++) {
        rawpmc_metrics_start(metrics);
        rawpmc_metrics_end(metrics);
        rawpmc_metrics_get(metrics, "instructions", &counts[i]);
    }
    report_empty(counts);
    rawpmc_metrics_close(metrics);
}

static void named_regions(long regions) {
    TIME(regions, rawpmc_region_start("empty"), rawpmc_region_stop("empty"));
    rawpmc_report *report;
    uint64_t median;
    require(rawpmc_regions_report(&report) == RAWPMC_OK &&
                rawpmc_report_get(report, "empty", "instructions", RAWPMC_MEDIAN, &median) == RAWPMC_OK,
            "rawpmc does not count");
    printf("empty %" PRIu64 "\n", median);
    rawpmc_report_free(report);
}

static void contend(const char *name, char *events, long regions) {
    (void)events;
    if (strcmp(name, "named") == 0)
        named_regions(regions);
    else
        one_region(regions);
}
