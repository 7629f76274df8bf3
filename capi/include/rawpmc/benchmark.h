// rawpmc's benchmarks for C11: the counts of one call of a function, and a table with a row for each block.
//
//     rawpmc_benchmark *b;
//     if (rawpmc_benchmark_run(&b, NULL, sum_array, &array, array.length) == RAWPMC_OK)
//         rawpmc_benchmark_print(b, stdout);
//     rawpmc_benchmark_free(b);
//
// The rules of rawpmc.h hold here too. With -DRAWPMC_DISABLE a benchmark never calls its function.

#ifndef RAWPMC_BENCHMARK_H
#define RAWPMC_BENCHMARK_H

#include "../rawpmc.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- One function. A finished benchmark never changes, and any thread may read it.

typedef struct rawpmc_benchmark rawpmc_benchmark;

// Warms `work` up, calls it many times on this thread, and drops the samples that were disturbed. It makes as
// many passes as the events need, so `work` should do the same each time. The cost of calling an empty
// function is subtracted. `elements` is how many things one call works on, or 0. `options` and `context` may
// be null.
static inline rawpmc_status rawpmc_benchmark_run(rawpmc_benchmark **benchmark, const rawpmc_options *options,
                                                 void (*work)(void *context), void *context,
                                                 uint64_t elements);

// Calls rawpmc_metrics_start, runs `iterations`, and calls rawpmc_metrics_end. It must do nothing else with
// `metrics`, and must not throw.
typedef void rawpmc_sampler(rawpmc_metrics *metrics, void *context, uint64_t iterations);

// The same, for bindings and for a loop of your own. What `nothing` counts is subtracted from `work`.
RAWPMC_API rawpmc_status rawpmc_benchmark_run_with(rawpmc_benchmark **benchmark,
                                                   const rawpmc_options *options, size_t options_size,
                                                   rawpmc_sampler *work, rawpmc_sampler *nothing,
                                                   void *context, uint64_t elements);

// `benchmark` may be null.
RAWPMC_API void rawpmc_benchmark_free(rawpmc_benchmark *benchmark);

// The median count of an event in one iteration. "time" is in nanoseconds.
RAWPMC_API rawpmc_status rawpmc_benchmark_get(const rawpmc_benchmark *benchmark, const char *name,
                                              double *count);

// The same for one element.
RAWPMC_API rawpmc_status rawpmc_benchmark_per_element(const rawpmc_benchmark *benchmark, const char *name,
                                                      double *count);

// A derived metric of one iteration, such as "ipc".
RAWPMC_API rawpmc_status rawpmc_benchmark_metric(const rawpmc_benchmark *benchmark, const char *name,
                                                 double *value);

// The worst verdict among the samples that were kept.
RAWPMC_API rawpmc_verdict rawpmc_benchmark_verdict(const rawpmc_benchmark *benchmark);

// The table, which lasts until the benchmark is freed; or null on failure.
RAWPMC_API const char *rawpmc_benchmark_text(const rawpmc_benchmark *benchmark);

RAWPMC_API rawpmc_status rawpmc_benchmark_print(const rawpmc_benchmark *benchmark, FILE *stream);

// A report to save. Its one region is called `name`, and has a call for each iteration of the median sample.
RAWPMC_API rawpmc_status rawpmc_benchmark_report(const rawpmc_benchmark *benchmark, const char *name,
                                                 rawpmc_report **report);

// ---- Rows. Any thread may use them, for one block at a time.

typedef struct rawpmc_rows rawpmc_rows;

typedef struct rawpmc_parameter {
    const char *name;
    const char *value;
} rawpmc_parameter;

// Counts this thread and all that it starts from now on. `options` may be null. `stream` must stay open for
// as long as rows are printed.
static inline rawpmc_status rawpmc_rows_open(rawpmc_rows **rows, const rawpmc_options *options, FILE *stream);

// The same, for bindings.
RAWPMC_API rawpmc_status rawpmc_rows_open_with(rawpmc_rows **rows, const rawpmc_options *options,
                                               size_t options_size, FILE *stream);

// `rows` may be null.
RAWPMC_API void rawpmc_rows_close(rawpmc_rows *rows);

// Begins a block, and discards one that has not ended.
RAWPMC_API rawpmc_status rawpmc_rows_start(rawpmc_rows *rows);

// Ends a block of `scale` operations, and prints its row. `parameters` may be null.
RAWPMC_API rawpmc_status rawpmc_rows_end(rawpmc_rows *rows, uint64_t scale,
                                         const rawpmc_parameter *parameters, size_t parameter_count);

#include "benchmark_inline.h"

#ifdef __cplusplus
}
#endif

#endif
