// benchmark.h, with page faults as the event that every machine counts.

#define _DEFAULT_SOURCE
#include <math.h>
#include <string.h>

#include <rawpmc/benchmark.h>

#include "check.h"
#include "fresh_page.h"

static void touch_pages(void *count) {
    for (int page = 0; page < *(int *)count; page++)
        touch_fresh_page();
}

static void one_function(void) {
    rawpmc_benchmark *b;
    int pages = 4;
    double value;
    CHECK(rawpmc_benchmark_run(&b, NULL, touch_pages, &pages, 8) == RAWPMC_OK);
    CHECK(rawpmc_benchmark_get(b, "page-faults", &value) == RAWPMC_OK && value == 4);
    CHECK(rawpmc_benchmark_per_element(b, "page-faults", &value) == RAWPMC_OK && value == 0.5);
    CHECK(rawpmc_benchmark_get(b, "cycles", &value) == RAWPMC_ABSENT && isnan(value));
    CHECK(rawpmc_benchmark_metric(b, "ipc", &value) == RAWPMC_ABSENT);
    CHECK(rawpmc_benchmark_verdict(b) >= RAWPMC_SWITCHED);
    CHECK(strstr(rawpmc_benchmark_text(b), "Per Element"));

    rawpmc_report *report;
    uint64_t calls, total;
    CHECK(rawpmc_benchmark_report(b, "touch", &report) == RAWPMC_OK);
    CHECK(rawpmc_report_calls(report, "touch", RAWPMC_INVALID, &calls) == RAWPMC_OK);
    CHECK(rawpmc_report_get(report, "touch", "page-faults", RAWPMC_TOTAL, &total) == RAWPMC_OK);
    CHECK(total == 4 * calls);
    for (rawpmc_statistic statistic = RAWPMC_MIN; statistic <= RAWPMC_MAX; statistic++)
        CHECK(rawpmc_report_get(report, "touch", "page-faults", statistic, &total) == RAWPMC_ABSENT);
    CHECK(strstr(rawpmc_report_text(report, RAWPMC_JSON), "\"benchmark\": true"));
    rawpmc_report_free(report);
    rawpmc_benchmark_free(b);

    CHECK(rawpmc_benchmark_run(&b, NULL, NULL, NULL, 0) == RAWPMC_INVALID_INPUT && !b);
    const rawpmc_options energy = {.flags = RAWPMC_ENERGY}, children = {.target = RAWPMC_THREAD_AND_CHILDREN};
    CHECK(rawpmc_benchmark_run(&b, &energy, touch_pages, &pages, 0) == RAWPMC_INVALID_INPUT);
    CHECK(rawpmc_benchmark_run(&b, &children, touch_pages, &pages, 0) == RAWPMC_INVALID_INPUT);
    CHECK(rawpmc_benchmark_get(NULL, "time", &value) == RAWPMC_INVALID_INPUT);
}

static void rows(void) {
    rawpmc_rows *table;
    CHECK(rawpmc_rows_open(&table, NULL, NULL) == RAWPMC_INVALID_INPUT);
    CHECK(rawpmc_rows_open(&table, NULL, stdout) == RAWPMC_OK);
    CHECK(rawpmc_rows_end(table, 1, NULL, 0) == RAWPMC_INVALID_INPUT);
    const rawpmc_parameter parameters[] = {{"name", "first"}, {"name", "second"}};
    for (size_t row = 0; row < 2; row++) {
        CHECK(rawpmc_rows_start(table) == RAWPMC_OK);
        CHECK(rawpmc_rows_end(table, 7 + row, &parameters[row], 1) == RAWPMC_OK);
    }
    rawpmc_rows_close(table);
}

int main(void) {
    one_function();
    rows();
    return 0;
}
