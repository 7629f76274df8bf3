// Prints, as JSON, what rawpmc.h counts for 1,000 nops, and what a start and an end cost.

#include <inttypes.h>

#include <rawpmc.h>

#include "nops.h"

static void keep_least(uint64_t *least, const rawpmc_metrics *metrics) {
    uint64_t count;
    rawpmc_metrics_get(metrics, "instructions", &count);
    *least = count < *least ? count : *least;
}

static volatile int never;

// Compilers like to merge what both arms begin and end with.
static uint64_t in_either_arm(rawpmc_metrics *metrics) {
    uint64_t least = RAWPMC_NO_COUNT;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        if (never) {
            rawpmc_metrics_start(metrics);
            __asm__ __volatile__("nop");
            rawpmc_metrics_end(metrics);
        } else {
            rawpmc_metrics_start(metrics);
            THOUSAND_NOPS();
            rawpmc_metrics_end(metrics);
        }
        keep_least(&least, metrics);
        if (never) {
            rawpmc_region_start("arm");
            __asm__ __volatile__("nop");
            rawpmc_region_stop("arm");
        } else {
            rawpmc_region_start("arm");
            THOUSAND_NOPS();
            rawpmc_region_stop("arm");
        }
        rawpmc_region_start("refusals");
        rawpmc_region_start(NULL);
        rawpmc_region_stop(NULL);
        rawpmc_region_stop("another");
        rawpmc_region_stop("refusals");
    }
    return least;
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
    uint64_t arm = in_either_arm(inner), named_arm, refusals;
    rawpmc_report *report;
    rawpmc_regions_report(&report);
    rawpmc_report_get(report, "outer > nops", "instructions", RAWPMC_MIN, &named);
    rawpmc_report_get(report, "outer", "instructions", RAWPMC_MIN, &enclosing);
    rawpmc_report_get(report, "arm", "instructions", RAWPMC_MIN, &named_arm);
    rawpmc_report_get(report, "refusals", "instructions", RAWPMC_MIN, &refusals);
    printf("{\"nops\": [%" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64 "], ", nops, named,
           enclosing, arm, named_arm);
    printf("\"cost\": %" PRIu64 ", \"refusals\": %" PRIu64 ", \"raw\": %d}\n", cost, refusals,
           rawpmc_metrics_backend(outer) == RAWPMC_BACKEND_RAW);
}
