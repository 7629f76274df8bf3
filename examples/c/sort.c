// rawpmc.h: counts what the processor does while it sorts random integers.
//
// cc -O2 sort.c $(pkg-config --cflags --libs rawpmc) && ./a.out [COUNT]

#include <inttypes.h>
#include <stdlib.h>

#include <rawpmc.h>

static int compare(const void *left, const void *right) {
    const int a = *(const int *)left, b = *(const int *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv) {
    const size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 10000000;
    rawpmc_metrics *metrics;
    if (rawpmc_metrics_open(&metrics, NULL) != RAWPMC_OK) {
        fprintf(stderr, "error: %s\n", rawpmc_error_message());
        return 1;
    }
    int *data = calloc(count, sizeof *data);
    if (!data) {
        perror("calloc");
        return 1;
    }
    for (size_t i = 0; i < count; i++)
        data[i] = rand();

    rawpmc_metrics_start(metrics);
    qsort(data, count, sizeof *data, compare);
    rawpmc_metrics_end(metrics);

    rawpmc_metrics_print(metrics, stdout);
    uint64_t cycles;
    if (count > 0 && rawpmc_metrics_get(metrics, "cycles", &cycles) == RAWPMC_OK)
        printf("\n%" PRIu64 " cycles for each integer\n", cycles / count);
    rawpmc_metrics_close(metrics);
    free(data);
    return 0;
}
