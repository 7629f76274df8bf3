/* RAWPMC_BACKEND and RAWPMC_EVENTS choose what is counted. */
#include "harness.h"

#include <pthread.h>
#include <rawpmc.h>

static void one_region(long regions) {
    rawpmc_metrics *metrics;
    require(rawpmc_metrics_open(&metrics, NULL) == RAWPMC_OK, "rawpmc does not count");
    TIME(regions, rawpmc_metrics_start(metrics), rawpmc_metrics_end(metrics));
    uint64_t counts[EMPTY_REGIONS] = {0};
    for (int i = 0; i < EMPTY_REGIONS; i++) {
        rawpmc_metrics_start(metrics);
        rawpmc_metrics_end(metrics);
        rawpmc_metrics_get(metrics, "instructions", &counts[i]);
    }
    report_empty(counts);
    rawpmc_metrics_close(metrics);
}

enum { TEAM = 4 };
static pthread_barrier_t turn;
static long share;

static void *member(void *unused) {
    for (;;) {
        pthread_barrier_wait(&turn);
        for (volatile long left = share; left; left--) {
            rawpmc_region_start("empty");
            rawpmc_region_stop("empty");
        }
        pthread_barrier_wait(&turn);
    }
    return unused;
}

static void run_team(long regions) {
    share = regions / TEAM;
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
}

/* The threads share the ruler's CPU. */
static void time_team(long regions) {
    pthread_t thread;
    pthread_barrier_init(&turn, NULL, TEAM + 1);
    for (int i = 0; i < TEAM; i++)
        require(pthread_create(&thread, NULL, member, NULL) == 0, "no thread starts");
    TIME_BATCHES(regions, run_team(batch));
}

static void named_regions(long regions, int in_team) {
    if (in_team)
        time_team(regions);
    else
        TIME(regions, rawpmc_region_start("empty"), rawpmc_region_stop("empty"));
    if (is_timed)
        return;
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
    if (strcmp(name, "metrics") == 0)
        one_region(regions);
    else
        named_regions(regions, strcmp(name, "team") == 0);
}
