// What the headers in compat/ need from librawpmc. It is not for programs.
//
// These calls never fail: they say on standard error, once, what is absent or doubtful, and why. A handle
// may be null, and then counts nothing.

#ifndef RAWPMC_COMPAT_SUPPORT_H
#define RAWPMC_COMPAT_SUPPORT_H

#include "../rawpmc.h"

#ifdef __cplusplus
extern "C" {
#endif

// One event that `rawpmc setup` programmed, or one of the default ones.
typedef struct rawpmc_compat_row {
    const char *label; // null past the last
    uint64_t code;
    uint64_t selector; // for rdpmc
} rawpmc_compat_row;

// An event as perf_event_open takes it.
typedef struct rawpmc_compat_event {
    uint64_t type;
    uint64_t config;
    unsigned rings; // 1 for user mode, 2 for kernel mode, 3 for the default
} rawpmc_compat_event;

RAWPMC_API rawpmc_compat_row rawpmc_compat_set_up_row(size_t index);

// A handle from this thread's pool. It counts `events`, or the rows above if `count` is 0.
RAWPMC_API rawpmc_metrics *rawpmc_compat_borrow(const char *const *events, size_t count,
                                                void (*empty_region)(rawpmc_metrics *));

// Call give_back once for each call of borrow, and once for each call of share.
RAWPMC_API void rawpmc_compat_share(rawpmc_metrics *metrics);
RAWPMC_API void rawpmc_compat_give_back(rawpmc_metrics *metrics);

// Whether this thread may read the rows' counters with rdpmc.
RAWPMC_API bool rawpmc_compat_allows_rdpmc(const rawpmc_metrics *metrics);

// Counts this thread and its children. By default that is in both modes if allowed, and else in user mode.
RAWPMC_API rawpmc_metrics *rawpmc_compat_open_with_children(const rawpmc_compat_event *events, size_t count);

// Counts this thread while it is on `cpu`. SIZE_MAX means any CPU.
RAWPMC_API rawpmc_metrics *rawpmc_compat_open_on_cpu(const rawpmc_compat_event *events, size_t count,
                                                     size_t cpu);

// Whether the event at `index` could be opened.
RAWPMC_API bool rawpmc_compat_is_open(const rawpmc_metrics *metrics, size_t index);

// Fills `counts` with each event's count in the last region, or RAWPMC_NO_COUNT. Says so if the region is not
// to be trusted.
RAWPMC_API void rawpmc_compat_read(const rawpmc_metrics *metrics, uint64_t *counts, size_t length);

#ifdef RAWPMC_DISABLE
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
RAWPMC_API rawpmc_compat_row rawpmc_compat_set_up_row(size_t index) {
    const rawpmc_compat_row none = {NULL, RAWPMC_NO_COUNT, RAWPMC_NO_COUNT};
    return none;
}
RAWPMC_API rawpmc_metrics *rawpmc_compat_borrow(const char *const *events, size_t count,
                                                void (*empty_region)(rawpmc_metrics *)) {
    return NULL;
}
RAWPMC_API void rawpmc_compat_share(rawpmc_metrics *metrics) {}
RAWPMC_API void rawpmc_compat_give_back(rawpmc_metrics *metrics) {}
RAWPMC_API bool rawpmc_compat_allows_rdpmc(const rawpmc_metrics *metrics) { return false; }
RAWPMC_API rawpmc_metrics *rawpmc_compat_open_with_children(const rawpmc_compat_event *events, size_t count) {
    return NULL;
}
RAWPMC_API rawpmc_metrics *rawpmc_compat_open_on_cpu(const rawpmc_compat_event *events, size_t count,
                                                     size_t cpu) {
    return NULL;
}
RAWPMC_API bool rawpmc_compat_is_open(const rawpmc_metrics *metrics, size_t index) { return false; }
RAWPMC_API void rawpmc_compat_read(const rawpmc_metrics *metrics, uint64_t *counts, size_t length) {
    for (size_t i = 0; i < length; i++)
        counts[i] = RAWPMC_NO_COUNT;
}
#pragma GCC diagnostic pop
#endif

#ifdef __cplusplus
}
#endif

#endif
