// The part of rawpmc.h that is compiled into the program, with the program's own flags.

#ifndef RAWPMC_H
#error "include <rawpmc.h> instead"
#endif

#ifdef RAWPMC_DISABLE
#include "disabled.h"
#else
// Calls through these skip the PLT with any compiler; `used` keeps them from being folded away.
__attribute__((used)) static void (*rawpmc_start_entry)(rawpmc_metrics *) = rawpmc_metrics_start;
__attribute__((used)) static void (*rawpmc_end_entry)(rawpmc_metrics *) = rawpmc_metrics_end;
#define rawpmc_metrics_start(metrics) rawpmc_start_entry(metrics)
#define rawpmc_metrics_end(metrics) rawpmc_end_entry(metrics)
#endif

// A tail call would put the function's epilogue inside the region.
#define RAWPMC_NO_TAIL_CALL() __asm__ __volatile__("")

static inline void rawpmc_empty_region(rawpmc_metrics *metrics) {
    rawpmc_metrics_start(metrics);
    rawpmc_metrics_end(metrics);
    RAWPMC_NO_TAIL_CALL();
}

static inline void rawpmc_empty_named_regions(bool nested) {
    // Copies, or the compiler would spend an instruction inside the outer region to keep an address.
    static const char inner[] = "inner", inner_again[] = "inner";
    if (nested) {
        rawpmc_region_start("outer");
        rawpmc_region_start(inner);
        rawpmc_region_stop(inner_again);
        rawpmc_region_stop("outer");
        // Unlike the other branch's, so that the compiler cannot join the two with a jump.
        __asm__ __volatile__("# nested");
    } else {
        rawpmc_region_start("empty");
        rawpmc_region_stop("empty");
        RAWPMC_NO_TAIL_CALL();
    }
}

static inline rawpmc_status rawpmc_metrics_open(rawpmc_metrics **metrics, const rawpmc_options *options) {
    return rawpmc_metrics_open_with(metrics, options, sizeof *options, rawpmc_empty_region);
}

static inline rawpmc_status rawpmc_regions_configure(const rawpmc_options *options, const unsigned *cpus,
                                                     size_t cpu_count) {
    return rawpmc_regions_configure_with(options, sizeof *options, cpus, cpu_count);
}
