// LIKWID's marker macros. With -DLIKWID_PERFMON they are rawpmc's named regions, and without it they are
// empty.

#ifndef RAWPMC_COMPAT_LIKWID_MARKER_H
#define RAWPMC_COMPAT_LIKWID_MARKER_H

#ifdef LIKWID_PERFMON
#include "likwid.h"
#define RAWPMC_IF_PERFMON(call) call
#else
#define RAWPMC_IF_PERFMON(call)
#endif

#define LIKWID_MARKER_INIT RAWPMC_IF_PERFMON(likwid_markerInit())
#define LIKWID_MARKER_THREADINIT RAWPMC_IF_PERFMON(likwid_markerThreadInit())
#define LIKWID_MARKER_REGISTER(tag) RAWPMC_IF_PERFMON(likwid_markerRegisterRegion(tag))
#define LIKWID_MARKER_START(tag) RAWPMC_IF_PERFMON(likwid_markerStartRegion(tag))
#define LIKWID_MARKER_STOP(tag) RAWPMC_IF_PERFMON(likwid_markerStopRegion(tag))
#define LIKWID_MARKER_RESET(tag) RAWPMC_IF_PERFMON(likwid_markerResetRegion(tag))
#define LIKWID_MARKER_GET(tag, length, events, seconds, calls)                                               \
    RAWPMC_IF_PERFMON(likwid_markerGetRegion(tag, length, events, seconds, calls))
#define LIKWID_MARKER_SWITCH RAWPMC_IF_PERFMON(likwid_markerNextGroup())
#define LIKWID_MARKER_WRITE_FILE(path) RAWPMC_IF_PERFMON(likwid_markerWriteFile(path))
#define LIKWID_MARKER_CLOSE RAWPMC_IF_PERFMON(likwid_markerClose())

// rawpmc counts no GPU, so the markers for those are always empty.
#if defined(LIKWID_NVMON) || defined(LIKWID_ROCMON)
#error "rawpmc has no markers for GPUs: build without -DLIKWID_NVMON and -DLIKWID_ROCMON"
#endif
#define LIKWID_NVMARKER_INIT
#define LIKWID_NVMARKER_THREADINIT
#define LIKWID_NVMARKER_REGISTER(tag)
#define LIKWID_NVMARKER_START(tag)
#define LIKWID_NVMARKER_STOP(tag)
#define LIKWID_NVMARKER_RESET(tag)
#define LIKWID_NVMARKER_GET(...)
#define LIKWID_NVMARKER_SWITCH
#define LIKWID_NVMARKER_CLOSE

#define NVMON_MARKER_INIT
#define NVMON_MARKER_THREADINIT
#define NVMON_MARKER_REGISTER(tag)
#define NVMON_MARKER_START(tag)
#define NVMON_MARKER_STOP(tag)
#define NVMON_MARKER_RESET(tag)
#define NVMON_MARKER_GET(...)
#define NVMON_MARKER_SWITCH
#define NVMON_MARKER_WRITE_FILE(path)
#define NVMON_MARKER_CLOSE

#define ROCMON_MARKER_INIT
#define ROCMON_MARKER_THREADINIT
#define ROCMON_MARKER_REGISTER(tag)
#define ROCMON_MARKER_START(tag)
#define ROCMON_MARKER_STOP(tag)
#define ROCMON_MARKER_RESET(tag)
#define ROCMON_MARKER_GET(...)
#define ROCMON_MARKER_SWITCH
#define ROCMON_MARKER_WRITE_FILE(path)
#define ROCMON_MARKER_CLOSE

#endif
