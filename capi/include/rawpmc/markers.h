// What compat/likwid.h and the bindings need from librawpmc. It is not for programs.
//
// A marker is a named region that is known by its name alone, and may overlap others. Each call takes the
// result of the rawpmc_region_pause just before it, and says on standard error, once, why it failed.

#ifndef RAWPMC_MARKERS_H
#define RAWPMC_MARKERS_H

#include "../rawpmc.h"

#ifndef RAWPMC_DISABLE
#ifdef __cplusplus
extern "C" {
#endif

// Opens this thread's counters now, which otherwise its first region does.
RAWPMC_API rawpmc_status rawpmc_marker_begin_thread(rawpmc_pause *paused, void (*empty_markers)(bool nested));

RAWPMC_API rawpmc_status rawpmc_marker_enter(rawpmc_pause *paused, void (*empty_markers)(bool nested),
                                             const char *tag);
RAWPMC_API rawpmc_status rawpmc_marker_leave(rawpmc_pause *paused, const char *tag);

// Forgets this thread's calls of a marker that is not running.
RAWPMC_API rawpmc_status rawpmc_marker_reset(rawpmc_pause *paused, const char *tag);

// This thread's totals of a marker. `events` has room for `*length` of them, and `*length` becomes the number
// that were counted. A NaN follows those for each absent event. Any of the four may be null.
RAWPMC_API rawpmc_status rawpmc_marker_get(rawpmc_pause *paused, const char *tag, int *length, double *events,
                                           double *seconds, int *calls);

// Ends the innermost region's call as invalid, since it interleaved with another. Those around it stay valid.
RAWPMC_API rawpmc_status rawpmc_region_abandon(rawpmc_pause *paused);

// The same for a call that did only part of its work, as a test that fails does.
RAWPMC_API rawpmc_status rawpmc_region_cut_short(rawpmc_pause *paused);

// Ends that call as unchecked, since its task was suspended and others may have run.
RAWPMC_API rawpmc_status rawpmc_region_leave_suspended(rawpmc_pause *paused);

// Saves the regions as `exit` would, and forgets them. It is for a process that is about to call `_exit`.
RAWPMC_API void rawpmc_regions_finish(void);

#ifdef __cplusplus
}
#endif
#endif

#endif
