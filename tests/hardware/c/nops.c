// Prints, as JSON, what rawpmc.h counts for 1,000 nops, and what a start and an end cost.

#include <inttypes.h>

#include <rawpmc.h>

#include "nops.h"

static void keep_least(uint64_t *least, const rawpmc_metrics *metrics) {
    uint64_t count;
    rawpmc_metrics_get(metrics, "instructions", &count);
    *least = count < *least ? count : *least;
}

int main(void) {
    rawpmc_metrics *outer, *inner;
    if (rawpmc_metrics_open(&outer, NULL) != RAWPMC_OK || rawpmc_metrics_open(&inner, NULL) != RAWPMC_OK)
        return 1;
    uint64_t nops = RAWPMC_NO_COUNT, cost = RAWPMC_NO_COUNT, named, enclosing;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        rawpmc_metrics_start(outer);
        THOUSAND_NOPS();
        rawpmc_metrics_end(outer);
        keep_least(&nops, outer);

        rawpmc_metrics_start(outer);
        rawpmc_metrics_start(inner);
        rawpmc_metrics_end(inner);
        rawpmc_metrics_end(outer);
        keep_least(&cost, outer);

        rawpmc_region_start("outer");
        rawpmc_region_start("nops");
        THOUSAND_NOPS();
        rawpmc_region_stop("nops");
        rawpmc_region_stop("outer");
    }
    rawpmc_report *report;
    rawpmc_regions_report(&report);
    rawpmc_report_get(report, "outer > nops", "instructions", RAWPMC_MIN, &named);
    rawpmc_report_get(report, "outer", "instructions", RAWPMC_MIN, &enclosing);
    printf("{\"nops\": [%" PRIu64 ", %" PRIu64 ", %" PRIu64 "], \"cost\": %" PRIu64 ", \"raw\": %d}\n", nops,
           named, enclosing, cost, rawpmc_metrics_backend(outer) == RAWPMC_BACKEND_RAW);
}
