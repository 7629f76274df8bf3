// What google_benchmark.hpp needs of the library. It is for that header alone, and no pointer may be null.

#ifndef RAWPMC_SUM_H
#define RAWPMC_SUM_H

#include "../rawpmc.h"

#ifndef RAWPMC_DISABLE
#ifdef __cplusplus
extern "C" {
#endif

// The sum of many regions, to which any thread may add.
typedef struct rawpmc_sum rawpmc_sum;

RAWPMC_API rawpmc_sum *rawpmc_sum_new(void);
RAWPMC_API void rawpmc_sum_free(rawpmc_sum *sum);

// Adds the last region of `metrics`, which belongs to the calling thread.
RAWPMC_API rawpmc_status rawpmc_sum_add(rawpmc_sum *sum, const rawpmc_metrics *metrics);

// Calls `figure` with each event and metric for one of `iterations`. The name of one that is in doubt begins
// with ~. It then calls `remark` with each reason for a doubt or an absence. Neither may throw.
RAWPMC_API rawpmc_status rawpmc_sum_read(const rawpmc_sum *sum, uint64_t iterations, void *context,
                                         void (*figure)(void *context, const char *name, double value),
                                         void (*remark)(void *context, const char *line));

#ifdef __cplusplus
}
#endif
#endif

#endif
