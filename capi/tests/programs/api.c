// Every function of rawpmc.h, on the clock back end.

#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

#include <rawpmc.h>

#include "check.h"

#define FAILS(call, status, words) CHECK((call) == (status) && strstr(rawpmc_error_message(), words))

enum { NAP_NS = 2000000 };
static uint64_t count;
static double value;

static void nap(void) { nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL); }

static void *measure_a_nap(void *metrics) {
    rawpmc_metrics_start(metrics);
    nap();
    rawpmc_metrics_end(metrics);
    return NULL;
}

static void on_another_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0 && pthread_join(thread, NULL) == 0);
}

static void a_region_has_values_or_reasons(void) {
    rawpmc_metrics *m;
    CHECK(rawpmc_metrics_open(&m, NULL) == RAWPMC_OK && rawpmc_metrics_backend(m) == RAWPMC_BACKEND_CLOCK);
    FAILS(rawpmc_metrics_get(m, "time", &count), RAWPMC_ABSENT, "no region has been measured");
    CHECK(strcmp(rawpmc_error_code(), "not-measured") == 0);
    measure_a_nap(m);
    CHECK(rawpmc_metrics_verdict(m) == RAWPMC_SWITCHED && strstr(rawpmc_metrics_reason(m), "left its CPU"));
    uint64_t whole;
    CHECK(rawpmc_metrics_get(m, "Time", &count) == RAWPMC_OK && count > 0);
    CHECK(rawpmc_metrics_uncorrected(m, "time", &whole) == RAWPMC_OK && whole > count);
    FAILS(rawpmc_metrics_get(m, "cycles", &count), RAWPMC_ABSENT, "no counters");
    CHECK(count == RAWPMC_NO_COUNT);
    FAILS(rawpmc_metrics_metric(m, "ipc", &value), RAWPMC_ABSENT, "not asked for");
    FAILS(rawpmc_metrics_joules(m, "package", &value), RAWPMC_ABSENT, "not asked for");
    CHECK(isnan(value));
    FAILS(rawpmc_metrics_get(m, "\xff", &count), RAWPMC_INVALID_INPUT, "UTF-8");
    CHECK(strcmp(rawpmc_error_code(), "invalid-input") == 0);
    FAILS(rawpmc_metrics_get(m, NULL, &count), RAWPMC_INVALID_INPUT, "null");
    FAILS(rawpmc_metrics_get(m, "time", NULL), RAWPMC_INVALID_INPUT, "null");

    printf("before\n");
    CHECK(rawpmc_metrics_print(m, stdout) == RAWPMC_OK);
    printf("after\n");
    FAILS(rawpmc_metrics_print(m, NULL), RAWPMC_INVALID_INPUT, "null");
    FAILS(rawpmc_metrics_print(m, stdin), RAWPMC_IO_ERROR, "cannot print");
    CHECK(rawpmc_metrics_save(m, "say \"nap\"", "one.json") == RAWPMC_OK);
    FAILS(rawpmc_metrics_save(m, "nap", "missing/one.json"), RAWPMC_IO_ERROR, "missing/one.json");
    CHECK(strcmp(rawpmc_error_code(), "io") == 0);

    rawpmc_report *report;
    CHECK(rawpmc_metrics_report(m, "nap", &report) == RAWPMC_OK);
    rawpmc_metrics_close(m);
    CHECK(strcmp(rawpmc_report_event(report, "nap", 0), "page-faults") == 0);
    CHECK(!rawpmc_report_event(report, "nap", 99));
    rawpmc_report_free(report);
}

static void null_handles_are_refused(void) {
    measure_a_nap(NULL);
    CHECK(strstr(rawpmc_error_message(), "the handle is a null pointer"));
    FAILS(rawpmc_metrics_open(NULL, NULL), RAWPMC_INVALID_INPUT, "null");
    FAILS(rawpmc_metrics_get(NULL, "time", &count), RAWPMC_INVALID_INPUT, "null");
    FAILS(rawpmc_metrics_print(NULL, stdout), RAWPMC_INVALID_INPUT, "null");
    FAILS(rawpmc_report_save(NULL, "none.json"), RAWPMC_INVALID_INPUT, "null");
    FAILS(rawpmc_region_start(NULL), RAWPMC_INVALID_INPUT, "null");
    FAILS(rawpmc_process_region_start(NULL), RAWPMC_INVALID_INPUT, "null");
    FAILS(rawpmc_region_stop(NULL), RAWPMC_INVALID_INPUT, "null");
    CHECK(strstr(rawpmc_metrics_energy_caveat(NULL, "package"), "null"));
    CHECK(rawpmc_metrics_verdict(NULL) == RAWPMC_INVALID && strstr(rawpmc_metrics_reason(NULL), "null"));
    CHECK(rawpmc_metrics_backend(NULL) == RAWPMC_BACKEND_ANY && !rawpmc_report_text(NULL, RAWPMC_TABLE));
    rawpmc_metrics_close(NULL);
    rawpmc_report_free(NULL);
}

static void *try_to_read(void *metrics) {
    FAILS(rawpmc_metrics_get(metrics, "time", &count), RAWPMC_WRONG_THREAD, "belongs to another thread");
    return NULL;
}

static void only_following_handles_serve_other_threads(void) {
    rawpmc_metrics *m;
    CHECK(rawpmc_metrics_open(&m, NULL) == RAWPMC_OK);
    measure_a_nap(m);
    on_another_thread(try_to_read, m);
    CHECK(rawpmc_metrics_get(m, "time", &count) == RAWPMC_OK);
    on_another_thread(measure_a_nap, m);
    FAILS(rawpmc_metrics_get(m, "time", &count), RAWPMC_WRONG_THREAD, "another thread started");
    rawpmc_metrics_close(m);

    CHECK(rawpmc_metrics_open(&m, &(rawpmc_options){.target = RAWPMC_THREAD_AND_CHILDREN}) == RAWPMC_OK);
    on_another_thread(measure_a_nap, m);
    CHECK(rawpmc_metrics_get(m, "time", &count) == RAWPMC_OK && count > 0);
    rawpmc_metrics_close(m);
}

static rawpmc_status try_options(const rawpmc_options *options, size_t size) {
    rawpmc_metrics *m;
    const rawpmc_status status = rawpmc_metrics_open_with(&m, options, size, NULL);
    CHECK((status == RAWPMC_OK) == (m != NULL));
    rawpmc_metrics_close(m);
    return status;
}

#define TRY(...) try_options(&(rawpmc_options){__VA_ARGS__}, sizeof(rawpmc_options))

static void each_option_arrives_in_its_field(void) {
    FAILS(TRY(.events = "cycles"), RAWPMC_UNAVAILABLE, "no counters");
    CHECK(TRY(.events = "cycles", .flags = RAWPMC_LENIENT) == RAWPMC_OK);
    FAILS(TRY(.group = "\xff"), RAWPMC_INVALID_INPUT, "group");
    FAILS(TRY(.metrics = "\xff"), RAWPMC_INVALID_INPUT, "list of metrics");
    FAILS(TRY(.metrics = "TopdownL1"), RAWPMC_UNAVAILABLE, "no counters");
    FAILS(TRY(.ring = 9), RAWPMC_INVALID_INPUT, "9 is not a rawpmc_ring");
    FAILS(TRY(.backend = 8), RAWPMC_INVALID_INPUT, "8 is not a rawpmc_backend");
    FAILS(TRY(.target = 7), RAWPMC_INVALID_INPUT, "7 is not a rawpmc_target");
    FAILS(TRY(.id = 1), RAWPMC_INVALID_INPUT, "RAWPMC_PROCESS");
    FAILS(TRY(.cgroup = "/"), RAWPMC_INVALID_INPUT, "RAWPMC_CPUS");
    FAILS(TRY(.target = RAWPMC_PROCESS), RAWPMC_INVALID_INPUT, "`id` is 0");
    FAILS(TRY(.target = RAWPMC_OTHER_THREAD, .id = 4194304), RAWPMC_UNAVAILABLE, "thread 4194304");
    FAILS(TRY(.target = RAWPMC_CPUS, .cpus = "8191"), RAWPMC_UNAVAILABLE, "no CPU 8191");
    FAILS(TRY(.target = RAWPMC_CPUS, .cgroup = "no such"), RAWPMC_UNAVAILABLE, "cgroup");
    FAILS(TRY(.cpu = 1), RAWPMC_INVALID_INPUT, "RAWPMC_PIN");
    FAILS(TRY(.cpu = 8191, .flags = RAWPMC_PIN), RAWPMC_UNAVAILABLE, "no CPU 8191");
}

static void options_of_other_releases_are_read_by_their_size(void) {
    struct {
        rawpmc_options known;
        uint64_t later;
    } options = {.later = 0};
    CHECK(try_options(&options.known, sizeof options) == RAWPMC_OK);
    options.later = 1;
    FAILS(try_options(&options.known, sizeof options), RAWPMC_UNAVAILABLE, "newer librawpmc");
    FAILS(TRY(.flags = 1U << 20), RAWPMC_UNAVAILABLE, "newer librawpmc");
    options.known.ring = 9;
    CHECK(try_options(&options.known, offsetof(rawpmc_options, ring)) == RAWPMC_OK);
}

static void named_regions_nest_and_add_up(void) {
    const rawpmc_options options = {.events = "context-switches", .flags = RAWPMC_KEEP_SAMPLES};
    CHECK(rawpmc_regions_configure(&options, NULL, 0) == RAWPMC_OK);
    CHECK(rawpmc_region_start("outer") == RAWPMC_OK);
    for (int call = 0; call < 3; call++) {
        rawpmc_region_start("nap");
        nap();
        CHECK(rawpmc_region_stop("nap") == RAWPMC_OK);
    }
    FAILS(rawpmc_region_stop("nap"), RAWPMC_INVALID_INPUT, "nap");
    rawpmc_region_stop("outer");
    FAILS(rawpmc_regions_configure(&options, NULL, 0), RAWPMC_INVALID_INPUT, "before the first region");

    rawpmc_report *report;
    CHECK(rawpmc_regions_report(&report) == RAWPMC_OK);
    const char *inner = rawpmc_report_region(report, 1);
    CHECK(strcmp(inner, "outer > nap") == 0 && !rawpmc_report_region(report, 2));
    CHECK(rawpmc_report_calls(report, inner, RAWPMC_INVALID, &count) == RAWPMC_OK && count == 3);
    CHECK(rawpmc_report_calls(report, inner, RAWPMC_CLEAN, &count) == RAWPMC_OK && count == 0);
    uint64_t times[RAWPMC_MAX + 1];
    for (rawpmc_statistic statistic = RAWPMC_TOTAL; statistic <= RAWPMC_MAX; statistic++)
        CHECK(rawpmc_report_get(report, inner, "time", statistic, &times[statistic]) == RAWPMC_OK);
    CHECK(times[RAWPMC_MIN] <= times[RAWPMC_MEDIAN] && times[RAWPMC_MEDIAN] <= times[RAWPMC_P99]);
    CHECK(times[RAWPMC_P99] <= times[RAWPMC_MAX] && times[RAWPMC_MAX] < times[RAWPMC_TOTAL]);
    FAILS(rawpmc_report_get(report, "nap", "time", RAWPMC_TOTAL, &count), RAWPMC_ABSENT, "no region `nap`");
    FAILS(rawpmc_report_metric(report, inner, "ipc", &value), RAWPMC_ABSENT, "ipc");
    FAILS(rawpmc_report_imbalance(report, inner, "time", &value), RAWPMC_ABSENT, "several threads");
    FAILS(rawpmc_report_joules(report, inner, "dram", &value), RAWPMC_ABSENT, "dram");
    FAILS(rawpmc_report_print(report, 3, stdout), RAWPMC_INVALID_INPUT, "rawpmc_format");
    CHECK(strstr(rawpmc_report_text(report, RAWPMC_JSON), "\"samples\""));
    CHECK(strstr(rawpmc_report_text(report, RAWPMC_CSV), ",context-switches,"));
    CHECK(rawpmc_report_save(report, "regions.csv") == RAWPMC_OK);
    rawpmc_report_free(report);

    rawpmc_regions_reset();
    // The functions themselves, as a binding calls them.
    (rawpmc_region_start)("last");
    (rawpmc_process_region_start)("all");
    (rawpmc_region_stop)("all");
    (rawpmc_region_stop)("last");
}

int main(void) {
    CHECK(strcmp(rawpmc_version(), RAWPMC_VERSION) == 0 && *rawpmc_error_message() == '\0');
    CHECK(*rawpmc_error_code() == '\0');
    a_region_has_values_or_reasons();
    null_handles_are_refused();
    only_following_handles_serve_other_threads();
    each_option_arrives_in_its_field();
    options_of_other_releases_are_read_by_their_size();
    named_regions_nest_and_add_up();
}
