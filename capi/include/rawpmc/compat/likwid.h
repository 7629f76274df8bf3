// The marker functions of LIKWID, on rawpmc's named regions. The rest of LIKWID's library is not provided.
//
// A region is known by its tag and its thread, and regions may nest or overlap. `rawpmc run` prints them, and
// RAWPMC_OUTPUT=FILE saves them. The markers that return an int give 0, or -EFAULT as LIKWID's do.

#ifndef RAWPMC_COMPAT_LIKWID_H
#define RAWPMC_COMPAT_LIKWID_H

// Programs get these through LIKWID's header.
#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "../markers.h"
#include "likwid-marker.h"

#ifdef RAWPMC_DISABLE
static inline void likwid_markerThreadInit(void) {}
static inline int likwid_markerStartRegion(const char *tag) { return (void)tag, 0; }
static inline int likwid_markerStopRegion(const char *tag) { return (void)tag, 0; }
static inline int likwid_markerResetRegion(const char *tag) { return (void)tag, 0; }
static inline void likwid_markerGetRegion(const char *tag, int *length, double *events, double *seconds,
                                          int *calls) {
    (void)tag, (void)events;
    if (length)
        *length = 0;
    if (seconds)
        *seconds = __builtin_nan("");
    if (calls)
        *calls = 0;
}
#else
static inline void rawpmc_empty_markers(bool nested);

static RAWPMC_INLINE int rawpmc_likwid_status(rawpmc_status status) { return status ? -EFAULT : 0; }

static RAWPMC_INLINE int likwid_markerStartRegion(const char *tag) {
    rawpmc_stay_in_this_branch();
    return rawpmc_likwid_status(rawpmc_marker_enter(rawpmc_region_pause(), rawpmc_empty_markers, tag));
}

static RAWPMC_INLINE int likwid_markerStopRegion(const char *tag) {
    const rawpmc_status status = rawpmc_marker_leave(rawpmc_region_pause(), tag);
    rawpmc_stay_in_this_branch();
    return rawpmc_likwid_status(status);
}

// Forgets this thread's calls of a region that is not running.
static inline int likwid_markerResetRegion(const char *tag) {
    return rawpmc_likwid_status(rawpmc_marker_reset(rawpmc_region_pause(), tag));
}

// This thread's totals of a region. The events are those that rawpmc counts, in order.
static inline void likwid_markerGetRegion(const char *tag, int *length, double *events, double *seconds,
                                          int *calls) {
    rawpmc_marker_get(rawpmc_region_pause(), tag, length, events, seconds, calls);
}

// Opens this thread's counters, which otherwise its first region does.
static inline void likwid_markerThreadInit(void) {
    rawpmc_marker_begin_thread(rawpmc_region_pause(), rawpmc_empty_markers);
}

// What these count is subtracted from every region.
static inline void rawpmc_empty_markers(bool nested) {
    if (nested) {
        likwid_markerStartRegion("outer");
        likwid_markerStartRegion("inner");
        likwid_markerStopRegion("inner");
        likwid_markerStopRegion("outer");
        // This keeps the compiler from joining the ends of the two branches with a jump.
        __asm__ __volatile__("# nested");
    } else {
        likwid_markerStartRegion("empty");
        likwid_markerStopRegion("empty");
        RAWPMC_NO_TAIL_CALL();
    }
}
#endif

// A region needs no registering, since making one is in no count.
static inline int likwid_markerRegisterRegion(const char *tag) {
    likwid_markerThreadInit();
    return tag ? 0 : -EFAULT;
}

// OpenMP may pin this thread after this call, so its counters are opened later.
static inline void likwid_markerInit(void) {}

// `rawpmc run` counts several groups in as many passes, so there is no group to switch to.
static inline void likwid_markerNextGroup(void) {}

// The results are saved when the program exits.
static inline void likwid_markerClose(void) {}

// Saves the calls that have ended, as rawpmc_report_save does. The file is not in LIKWID's format.
static inline int likwid_markerWriteFile(const char *path) {
    rawpmc_report *report;
    const bool failed = rawpmc_regions_report(&report) || rawpmc_report_save(report, path);
    rawpmc_report_free(report);
    return failed ? -EFAULT : 0;
}

// These have other names here, since <sched.h> declares them only for a program that defines _GNU_SOURCE.
int rawpmc_sched_getcpu(void) __asm__("sched_getcpu");
int rawpmc_sched_setaffinity(int thread, size_t bytes, const void *mask) __asm__("sched_setaffinity");

static inline int likwid_getProcessorId(void) { return rawpmc_sched_getcpu(); }

// Both pin the calling thread, and give 1 if that worked, as LIKWID's do.
static inline int likwid_pinThread(int cpu) {
    unsigned char mask[1024] = {0};
    if (cpu < 0 || cpu / 8 >= (int)sizeof mask)
        return 0;
    mask[cpu / 8] = (unsigned char)(1 << cpu % 8);
    return rawpmc_sched_setaffinity(0, sizeof mask, mask) == 0;
}

static inline int likwid_pinProcess(int cpu) { return likwid_pinThread(cpu); }

#endif
