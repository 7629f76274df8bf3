// Prints, as JSON, what each way of measuring from C++ counts for 1,000 nops.

#include <algorithm>

#include <metrics.h>
#include <rawpmc.hpp>

#include "nops.h"

int main() {
    rawpmc::Metrics metrics;
    Metrics old;
    uint64_t calls = RAWPMC_NO_COUNT, scope = RAWPMC_NO_COUNT, drop_in = RAWPMC_NO_COUNT;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        metrics.start();
        THOUSAND_NOPS();
        metrics.end();
        calls = std::min(calls, metrics.get("instructions").value());
        {
            rawpmc::Scope guard(metrics);
            THOUSAND_NOPS();
        }
        scope = std::min(scope, metrics.get("instructions").value());

        getMetricsStart(old);
        THOUSAND_NOPS();
        getMetricsEnd(old);
        drop_in = std::min(drop_in, old.metrics[0]);

        RAWPMC_REGION("nops");
        THOUSAND_NOPS();
    }
    std::cout << "{\"nops\": [" << calls << ", " << scope << ", " << drop_in << ", "
              << rawpmc::regions_report().get("nops", "instructions", RAWPMC_MIN) << "]}\n";
}
