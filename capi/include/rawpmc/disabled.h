// The functions of rawpmc.h under RAWPMC_DISABLE: actions succeed, and values are absent.

#ifndef RAWPMC_H
#error "include <rawpmc.h> instead"
#endif

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

RAWPMC_API rawpmc_status rawpmc_no_count(uint64_t *count) {
    if (count)
        *count = RAWPMC_NO_COUNT;
    return RAWPMC_ABSENT;
}

RAWPMC_API rawpmc_status rawpmc_no_value(double *value) {
    if (value)
        *value = __builtin_nan("");
    return RAWPMC_ABSENT;
}

RAWPMC_API const char *rawpmc_error_message(void) { return "this program was built with RAWPMC_DISABLE"; }
RAWPMC_API const char *rawpmc_error_code(void) { return "not-measured"; }
RAWPMC_API const char *rawpmc_version(void) { return RAWPMC_VERSION; }
RAWPMC_API rawpmc_status rawpmc_metrics_open_with(rawpmc_metrics **metrics, const rawpmc_options *options,
                                                  size_t options_size,
                                                  void (*empty_region)(rawpmc_metrics *)) {
    if (metrics)
        *metrics = NULL;
    return RAWPMC_OK;
}
RAWPMC_API void rawpmc_metrics_close(rawpmc_metrics *metrics) {}
RAWPMC_API void rawpmc_metrics_start(rawpmc_metrics *metrics) {}
RAWPMC_API void rawpmc_metrics_end(rawpmc_metrics *metrics) {}
RAWPMC_API rawpmc_status rawpmc_metrics_get(const rawpmc_metrics *metrics, const char *name,
                                            uint64_t *count) {
    return rawpmc_no_count(count);
}
RAWPMC_API rawpmc_status rawpmc_metrics_uncorrected(const rawpmc_metrics *metrics, const char *name,
                                                    uint64_t *count) {
    return rawpmc_no_count(count);
}
RAWPMC_API rawpmc_status rawpmc_metrics_metric(const rawpmc_metrics *metrics, const char *name,
                                               double *value) {
    return rawpmc_no_value(value);
}
RAWPMC_API rawpmc_status rawpmc_metrics_joules(const rawpmc_metrics *metrics, const char *domain,
                                               double *joules) {
    return rawpmc_no_value(joules);
}
RAWPMC_API const char *rawpmc_metrics_energy_caveat(const rawpmc_metrics *metrics, const char *domain) {
    return rawpmc_error_message();
}
RAWPMC_API const char *rawpmc_metrics_uncore_caveat(const rawpmc_metrics *metrics, const char *name) {
    return rawpmc_error_message();
}
RAWPMC_API rawpmc_verdict rawpmc_metrics_verdict(const rawpmc_metrics *metrics) { return RAWPMC_INVALID; }
RAWPMC_API const char *rawpmc_metrics_reason(const rawpmc_metrics *metrics) { return rawpmc_error_message(); }
RAWPMC_API rawpmc_backend rawpmc_metrics_backend(const rawpmc_metrics *metrics) { return RAWPMC_BACKEND_ANY; }
RAWPMC_API rawpmc_status rawpmc_metrics_print(const rawpmc_metrics *metrics, FILE *stream) {
    return RAWPMC_OK;
}
RAWPMC_API rawpmc_status rawpmc_metrics_save(const rawpmc_metrics *metrics, const char *name,
                                             const char *path) {
    return RAWPMC_OK;
}
RAWPMC_API rawpmc_status rawpmc_metrics_report(const rawpmc_metrics *metrics, const char *name,
                                               rawpmc_report **report) {
    return rawpmc_regions_report(report);
}
RAWPMC_API rawpmc_status rawpmc_region_start(const char *name) { return RAWPMC_OK; }
RAWPMC_API rawpmc_status rawpmc_process_region_start(const char *name) { return RAWPMC_OK; }
RAWPMC_API rawpmc_status rawpmc_region_stop(const char *name) { return RAWPMC_OK; }
RAWPMC_API rawpmc_status rawpmc_work(const char *unit, uint64_t amount) { return RAWPMC_OK; }
RAWPMC_API rawpmc_status rawpmc_regions_configure_with(const rawpmc_options *options, size_t options_size,
                                                       const unsigned *cpus, size_t cpu_count) {
    return RAWPMC_OK;
}
RAWPMC_API rawpmc_status rawpmc_regions_report(rawpmc_report **report) {
    if (report)
        *report = NULL;
    return RAWPMC_OK;
}
RAWPMC_API void rawpmc_regions_reset(void) {}
RAWPMC_API void rawpmc_report_free(rawpmc_report *report) {}
RAWPMC_API const char *rawpmc_report_text(const rawpmc_report *report, rawpmc_format format) { return ""; }
RAWPMC_API rawpmc_status rawpmc_report_print(const rawpmc_report *report, rawpmc_format format,
                                             FILE *stream) {
    return RAWPMC_OK;
}
RAWPMC_API rawpmc_status rawpmc_report_save(const rawpmc_report *report, const char *path) {
    return RAWPMC_OK;
}
RAWPMC_API const char *rawpmc_report_region(const rawpmc_report *report, size_t index) { return NULL; }
RAWPMC_API const char *rawpmc_report_event(const rawpmc_report *report, const char *region, size_t index) {
    return NULL;
}
RAWPMC_API rawpmc_status rawpmc_report_calls(const rawpmc_report *report, const char *region,
                                             rawpmc_verdict at_least, uint64_t *calls) {
    return rawpmc_no_count(calls);
}
RAWPMC_API rawpmc_status rawpmc_report_get(const rawpmc_report *report, const char *region, const char *name,
                                           rawpmc_statistic statistic, uint64_t *count) {
    return rawpmc_no_count(count);
}
RAWPMC_API rawpmc_status rawpmc_report_metric(const rawpmc_report *report, const char *region,
                                              const char *name, double *value) {
    return rawpmc_no_value(value);
}
RAWPMC_API rawpmc_status rawpmc_report_imbalance(const rawpmc_report *report, const char *region,
                                                 const char *name, double *imbalance) {
    return rawpmc_no_value(imbalance);
}
RAWPMC_API rawpmc_status rawpmc_report_joules(const rawpmc_report *report, const char *region,
                                              const char *domain, double *joules) {
    return rawpmc_no_value(joules);
}
RAWPMC_API const char *rawpmc_report_uncore_caveat(const rawpmc_report *report, const char *region,
                                                   const char *name) {
    return rawpmc_error_message();
}

#pragma GCC diagnostic pop
