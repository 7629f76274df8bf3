// Stands in for librawpmc, with counts that never change.

#include <linux/perf_event.h>
#include <vector>

#include <rawpmc/compat_support.h>

struct rawpmc_metrics {
    std::vector<uint64_t> counts;
};

static uint64_t count_of(const rawpmc_compat_event &event) {
    if (event.type != PERF_TYPE_HARDWARE)
        return event.type == PERF_TYPE_SOFTWARE ? 50000000 : 2500000;
    switch (event.config) {
    case PERF_COUNT_HW_CPU_CYCLES:
        return event.rings == 2 ? 1500000 : 150000000;
    case PERF_COUNT_HW_INSTRUCTIONS:
        return 300000000;
    case PERF_COUNT_HW_CACHE_MISSES:
        return 40000;
    case PERF_COUNT_HW_BRANCH_MISSES:
        return 120000;
    default:
        return RAWPMC_NO_COUNT;
    }
}

rawpmc_metrics *rawpmc_compat_open_with_children(const rawpmc_compat_event *events, size_t count) {
    auto *metrics = new rawpmc_metrics;
    for (size_t i = 0; i < count; i++)
        metrics->counts.push_back(count_of(events[i]));
    return metrics;
}

rawpmc_compat_row rawpmc_compat_set_up_row(size_t index) {
    const char *labels[] = {"Instructions Retired", "A label that is longer than the forty columns",
                            "Never counted", nullptr};
    return {labels[index], 0x1000 + index, index};
}

rawpmc_metrics *rawpmc_compat_borrow(const char *const *, size_t, void (*)(rawpmc_metrics *)) {
    static rawpmc_metrics only{{150000000, 1500000, RAWPMC_NO_COUNT}};
    return &only;
}

void rawpmc_compat_read(const rawpmc_metrics *metrics, uint64_t *counts, size_t length) {
    for (size_t i = 0; i < length; i++)
        counts[i] = metrics && i < metrics->counts.size() ? metrics->counts[i] : RAWPMC_NO_COUNT;
}

rawpmc_backend rawpmc_metrics_backend(const rawpmc_metrics *) { return RAWPMC_BACKEND_PERF; }
void rawpmc_compat_share(rawpmc_metrics *) {}
void rawpmc_compat_give_back(rawpmc_metrics *) {}
void rawpmc_metrics_close(rawpmc_metrics *metrics) { delete metrics; }
void(rawpmc_metrics_start)(rawpmc_metrics *) {}
void(rawpmc_metrics_end)(rawpmc_metrics *) {}
