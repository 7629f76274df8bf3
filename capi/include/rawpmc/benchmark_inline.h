// The part of benchmark.h that is compiled into the program, with the program's own flags.

#ifndef RAWPMC_BENCHMARK_H
#error "include <rawpmc/benchmark.h> instead"
#endif

#ifdef RAWPMC_DISABLE
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
RAWPMC_API rawpmc_status rawpmc_benchmark_run_with(rawpmc_benchmark **benchmark,
                                                   const rawpmc_options *options, size_t options_size,
                                                   rawpmc_sampler *work, rawpmc_sampler *nothing,
                                                   void *context, uint64_t elements) {
    if (benchmark)
        *benchmark = NULL;
    return RAWPMC_OK;
}
RAWPMC_API void rawpmc_benchmark_free(rawpmc_benchmark *benchmark) {}
RAWPMC_API rawpmc_status rawpmc_benchmark_get(const rawpmc_benchmark *benchmark, const char *name,
                                              double *count) {
    return rawpmc_no_value(count);
}
RAWPMC_API rawpmc_status rawpmc_benchmark_per_element(const rawpmc_benchmark *benchmark, const char *name,
                                                      double *count) {
    return rawpmc_no_value(count);
}
RAWPMC_API rawpmc_status rawpmc_benchmark_metric(const rawpmc_benchmark *benchmark, const char *name,
                                                 double *value) {
    return rawpmc_no_value(value);
}
RAWPMC_API rawpmc_verdict rawpmc_benchmark_verdict(const rawpmc_benchmark *benchmark) {
    return RAWPMC_INVALID;
}
RAWPMC_API const char *rawpmc_benchmark_text(const rawpmc_benchmark *benchmark) { return ""; }
RAWPMC_API rawpmc_status rawpmc_benchmark_print(const rawpmc_benchmark *benchmark, FILE *stream) {
    return RAWPMC_OK;
}
RAWPMC_API rawpmc_status rawpmc_benchmark_report(const rawpmc_benchmark *benchmark, const char *name,
                                                 rawpmc_report **report) {
    return rawpmc_regions_report(report);
}
RAWPMC_API rawpmc_status rawpmc_rows_open_with(rawpmc_rows **rows, const rawpmc_options *options,
                                               size_t options_size, FILE *stream) {
    if (rows)
        *rows = NULL;
    return RAWPMC_OK;
}
RAWPMC_API void rawpmc_rows_close(rawpmc_rows *rows) {}
RAWPMC_API rawpmc_status rawpmc_rows_start(rawpmc_rows *rows) { return RAWPMC_OK; }
RAWPMC_API rawpmc_status rawpmc_rows_end(rawpmc_rows *rows, uint64_t scale,
                                         const rawpmc_parameter *parameters, size_t parameter_count) {
    return RAWPMC_OK;
}
#pragma GCC diagnostic pop
#endif

// Measures `iterations` of `statement`. The loop must cost the same for any statement, so the compiler cannot
// see the count, and can neither unroll the loop nor remove it.
#define RAWPMC_SAMPLE(metrics, iterations, statement)                                                        \
    do {                                                                                                     \
        uint64_t rawpmc_left = (iterations);                                                                 \
        rawpmc_metrics_start(metrics);                                                                       \
        do {                                                                                                 \
            statement;                                                                                       \
            __asm__ __volatile__("" : "+r"(rawpmc_left) : : "memory");                                       \
        } while (--rawpmc_left);                                                                             \
        rawpmc_metrics_end(metrics);                                                                         \
        RAWPMC_NO_TAIL_CALL();                                                                               \
    } while (0)

typedef struct rawpmc_call {
    void (*work)(void *);
    void *context;
} rawpmc_call;

static inline void rawpmc_sample_calls(rawpmc_metrics *metrics, void *call, uint64_t iterations) {
    const rawpmc_call copy = *(const rawpmc_call *)call;
    RAWPMC_SAMPLE(metrics, iterations, copy.work(copy.context));
}

static inline void rawpmc_empty_call(void *context) { (void)context; }

// This goes through a pointer that the compiler cannot see, so that both kinds of sample run the same loop.
static inline void rawpmc_sample_empty_calls(rawpmc_metrics *metrics, void *call, uint64_t iterations) {
    rawpmc_sampler *volatile sample = rawpmc_sample_calls;
    rawpmc_call empty = {rawpmc_empty_call, call};
    sample(metrics, &empty, iterations);
}

static inline rawpmc_status rawpmc_benchmark_run(rawpmc_benchmark **benchmark, const rawpmc_options *options,
                                                 void (*work)(void *context), void *context,
                                                 uint64_t elements) {
    rawpmc_call call = {work, context};
    return rawpmc_benchmark_run_with(benchmark, options, sizeof *options, work ? rawpmc_sample_calls : NULL,
                                     rawpmc_sample_empty_calls, &call, elements);
}

static inline rawpmc_status rawpmc_rows_open(rawpmc_rows **rows, const rawpmc_options *options,
                                             FILE *stream) {
    return rawpmc_rows_open_with(rows, options, sizeof *options, stream);
}
