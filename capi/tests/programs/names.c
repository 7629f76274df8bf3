// Every getter finds an event by the same names.

#include <rawpmc.h>

#include "check.h"

int main(void) {
    rawpmc_options options = {.events = "cpu/task-clock,name=busy/,context-switches"};
    rawpmc_metrics *metrics;
    CHECK(rawpmc_metrics_open(&metrics, &options) == RAWPMC_OK);
    rawpmc_metrics_start(metrics);
    rawpmc_metrics_end(metrics);
    rawpmc_report *report;
    CHECK(rawpmc_metrics_report(metrics, "r", &report) == RAWPMC_OK);

    const char *names[] = {"cpu/task-clock,name=busy/", "BUSY", "Context-Switches", "context switches"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        uint64_t count, whole, total;
        CHECK(rawpmc_metrics_get(metrics, names[i], &count) == RAWPMC_OK);
        CHECK(rawpmc_metrics_uncorrected(metrics, names[i], &whole) == RAWPMC_OK && whole >= count);
        CHECK(rawpmc_report_get(report, "r", names[i], RAWPMC_TOTAL, &total) == RAWPMC_OK && total == count);
    }
    rawpmc_report_free(report);
    rawpmc_metrics_close(metrics);
    return 0;
}
