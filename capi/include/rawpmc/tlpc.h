// What the Java classes of TLPC-sensor need from librawpmc. It is not for programs.
//
// These calls never fail: they say on standard error, once, what is absent or doubtful, and why. A region may
// be null, and then has no figures. Any thread may use a region, but only one at a time.

#ifndef RAWPMC_TLPC_H
#define RAWPMC_TLPC_H

#include "../rawpmc.h"

#ifndef RAWPMC_DISABLE
#ifdef __cplusplus
extern "C" {
#endif

// Instructions, reference cycles, branches, their misses, LLC references, LLC misses, the nanoseconds on a
// CPU, and the first package's energy in units of 2^-32 J.
enum { RAWPMC_TLPC_FIGURES = 8 };

typedef struct rawpmc_tlpc_region rawpmc_tlpc_region;

// Begins a region of the calling thread. It counts both modes if that is allowed, and else user mode.
RAWPMC_API rawpmc_tlpc_region *rawpmc_tlpc_start(void);

// Stores the figures so far, with RAWPMC_NO_COUNT for each that is absent. The region goes on.
RAWPMC_API void rawpmc_tlpc_read(rawpmc_tlpc_region *region, uint64_t figures[RAWPMC_TLPC_FIGURES]);

RAWPMC_API void rawpmc_tlpc_close(rawpmc_tlpc_region *region);

#ifdef __cplusplus
}
#endif
#endif

#endif
