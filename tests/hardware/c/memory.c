// `memory [GROUP]`: measures a sleep of $NAP_MS with a handle, and then in a region of four threads. It
// prints JSON.
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <rawpmc.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4 };

static int milliseconds;

static void *nap(void *unused) {
    rawpmc_region_start("nap");
    poll(NULL, 0, milliseconds);
    rawpmc_region_stop("nap");
    return unused;
}

static void print(const char *key, double gb_per_s, const char *caveat, const char *after) {
    printf("\"%s\": {\"gb-per-s\": %f, \"caveat\": \"%s\"}%s", key, isnan(gb_per_s) ? -1 : gb_per_s, caveat,
           after);
}

int main(int count, char **arguments) {
    const rawpmc_options options = {.group = count > 1 ? arguments[1] : NULL};
    const char *name = "dram-gb-per-s";
    rawpmc_metrics *metrics;
    rawpmc_report *report;
    pthread_t threads[THREADS];
    double value;
    const char *length = getenv("NAP_MS");
    milliseconds = length ? (int)strtol(length, NULL, 10) : 0;
    if (rawpmc_metrics_open(&metrics, &options) != RAWPMC_OK ||
        rawpmc_regions_configure(&options, NULL, 0) != RAWPMC_OK) {
        fprintf(stderr, "%s\n", rawpmc_error_message());
        return 1;
    }
    rawpmc_metrics_start(metrics);
    poll(NULL, 0, milliseconds);
    rawpmc_metrics_end(metrics);
    rawpmc_metrics_metric(metrics, name, &value);
    printf("{");
    print("handle", value, rawpmc_metrics_uncore_caveat(metrics, name), ", ");
    rawpmc_metrics_close(metrics);

    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, nap, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (rawpmc_regions_report(&report) != RAWPMC_OK)
        return 1;
    rawpmc_report_metric(report, "nap", name, &value);
    print("region", value, rawpmc_report_uncore_caveat(report, "nap", name), "}\n");
    rawpmc_report_free(report);
    return 0;
}
