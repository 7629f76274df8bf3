// rawpmc for C++11: owners and scope guards over rawpmc.h, which documents each call.
//
//     rawpmc::Metrics metrics;
//     {
//         rawpmc::Scope scope(metrics);
//         work();
//     }
//     std::cout << metrics;

#ifndef RAWPMC_HPP
#define RAWPMC_HPP

#include <cstdlib>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "rawpmc.h"

// Measures the rest of the enclosing block as the region `name`.
#define RAWPMC_REGION(name) const ::rawpmc::Region RAWPMC_JOIN(rawpmc_region_, __COUNTER__)(name)
// The same, over all threads of the process.
#define RAWPMC_PROCESS_REGION(name)                                                                          \
    const ::rawpmc::ProcessRegion RAWPMC_JOIN(rawpmc_region_, __COUNTER__)(name)
#define RAWPMC_JOIN(left, right) RAWPMC_JOIN_EXPANDED(left, right)
#define RAWPMC_JOIN_EXPANDED(left, right) left##right

namespace rawpmc {

// A failure other than an absent value. Without exceptions, it is printed and the program aborts.
class Error : public std::runtime_error {
public:
    Error(rawpmc_status status, const std::string &message, const char *code = "unknown")
        : std::runtime_error(message), status_(status), code_(code) {}
    rawpmc_status status() const noexcept { return status_; }
    const std::string &code() const noexcept { return code_; }

private:
    rawpmc_status status_;
    std::string code_;
};

namespace detail {

[[noreturn]] inline void fail(rawpmc_status status, const char *message, const char *code) {
#ifdef __cpp_exceptions
    throw Error(status, message, code);
#else
    static_cast<void>(status);
    static_cast<void>(code);
    fprintf(stderr, "error: %s\n", message);
    std::abort();
#endif
}

inline void check(rawpmc_status status) {
    if (status != RAWPMC_OK)
        fail(status, rawpmc_error_message(), rawpmc_error_code());
}

} // namespace detail

// A value, or the reason why there is none. It prints as the value, or as `absent`.
template <class T>
class Value {
public:
    // `get` is a call of rawpmc.h that stores a T.
    template <class Get>
    static Value from(Get get) {
        Value result;
        const rawpmc_status status = get(&result.value_);
        if (status == RAWPMC_ABSENT) {
            result.reason_ = rawpmc_error_message();
            result.code_ = rawpmc_error_code();
        } else {
            detail::check(status);
        }
        return result;
    }

    explicit operator bool() const noexcept { return reason_.empty(); }
    const std::string &reason() const noexcept { return reason_; }
    const std::string &code() const noexcept { return code_; }
    T value_or(T other) const noexcept { return *this ? value_ : other; }

    // Throws if it is absent.
    T value() const {
        if (!*this)
            detail::fail(RAWPMC_ABSENT, reason_.c_str(), code_.c_str());
        return value_;
    }

    friend std::ostream &operator<<(std::ostream &out, const Value &value) {
        return value ? out << value.value_ : out << "absent";
    }

private:
    Value() = default;
    T value_{};
    std::string reason_, code_;
};

// What to count: Options().events("cycles,llc-misses").pin(1).
class Options {
public:
    // Each call of these three adds to the earlier ones.
    Options &events(const std::string &list) { return append(events_, list); }
    Options &group(const std::string &name) { return append(groups_, name); }
    Options &metrics(const std::string &list) { return append(metrics_, list); }

    Options &ring(rawpmc_ring value) { return set(options_.ring, value); }
    Options &backend(rawpmc_backend value) { return set(options_.backend, value); }
    Options &with_children() { return set(options_.target, RAWPMC_THREAD_AND_CHILDREN); }
    Options &only_on_cpu(unsigned cpu) {
        return set(options_.cpu, cpu).set(options_.target, RAWPMC_THREAD_ON_CPU);
    }
    Options &process(long id) { return set(options_.id, id).set(options_.target, RAWPMC_PROCESS); }
    Options &thread(long id) { return set(options_.id, id).set(options_.target, RAWPMC_OTHER_THREAD); }
    Options &all_cpus() { return set(options_.target, RAWPMC_CPUS); }
    Options &cpus(const std::string &list) { return append(cpus_, list).all_cpus(); }
    Options &cgroup(const std::string &name) { return set(cgroup_, name).all_cpus(); }
    Options &pin(unsigned cpu) { return set(options_.cpu, cpu).flag(RAWPMC_PIN); }
    Options &energy() { return flag(RAWPMC_ENERGY); }
    Options &energy_aligned() { return flag(RAWPMC_ENERGY_ALIGNED); }
    Options &idle_baseline_ms(unsigned time) { return set(options_.idle_baseline_ms, time); }
    Options &lenient() { return flag(RAWPMC_LENIENT); }
    Options &keep_samples() { return flag(RAWPMC_KEEP_SAMPLES); }

    // The result points into this object, which must outlive it.
    rawpmc_options c_options() const noexcept {
        rawpmc_options options = options_;
        options.events = events_.empty() ? nullptr : events_.c_str();
        options.group = groups_.empty() ? nullptr : groups_.c_str();
        options.metrics = metrics_.empty() ? nullptr : metrics_.c_str();
        options.cpus = cpus_.empty() ? nullptr : cpus_.c_str();
        options.cgroup = cgroup_.empty() ? nullptr : cgroup_.c_str();
        return options;
    }

private:
    template <class T>
    Options &set(T &field, T value) {
        field = std::move(value);
        return *this;
    }
    Options &flag(unsigned bit) { return set(options_.flags, options_.flags | bit); }
    Options &append(std::string &list, const std::string &more) {
        return set(list, list.empty() ? more : list + ',' + more);
    }

    rawpmc_options options_{};
    std::string events_, groups_, metrics_, cpus_, cgroup_;
};

// Results that no longer change. Copies share them.
class Report {
public:
    // Takes ownership.
    explicit Report(rawpmc_report *report)
        : report_(report, [](rawpmc_report *it) { rawpmc_report_free(it); }) {}

    std::vector<std::string> regions() const {
        std::vector<std::string> titles;
        while (const char *title = rawpmc_report_region(report_.get(), titles.size()))
            titles.emplace_back(title);
        return titles;
    }

    std::vector<std::string> events(const char *region) const {
        std::vector<std::string> names;
        while (const char *name = rawpmc_report_event(report_.get(), region, names.size()))
            names.emplace_back(name);
        return names;
    }

    Value<uint64_t> calls(const char *region, rawpmc_verdict at_least = RAWPMC_INVALID) const {
        return Value<uint64_t>::from(
            [&](uint64_t *out) { return rawpmc_report_calls(report_.get(), region, at_least, out); });
    }

    Value<uint64_t> get(const char *region, const char *name,
                        rawpmc_statistic statistic = RAWPMC_TOTAL) const {
        return Value<uint64_t>::from(
            [&](uint64_t *out) { return rawpmc_report_get(report_.get(), region, name, statistic, out); });
    }

    Value<double> metric(const char *region, const char *name) const {
        return Value<double>::from(
            [&](double *out) { return rawpmc_report_metric(report_.get(), region, name, out); });
    }

    Value<double> imbalance(const char *region, const char *name) const {
        return Value<double>::from(
            [&](double *out) { return rawpmc_report_imbalance(report_.get(), region, name, out); });
    }

    Value<double> joules(const char *region, const char *domain) const {
        return Value<double>::from(
            [&](double *out) { return rawpmc_report_joules(report_.get(), region, domain, out); });
    }

    std::string uncore_caveat(const char *region, const char *name) const {
        return rawpmc_report_uncore_caveat(report_.get(), region, name);
    }

    std::string text(rawpmc_format format = RAWPMC_TABLE) const {
        const char *result = rawpmc_report_text(report_.get(), format);
        if (!result)
            detail::check(RAWPMC_INVALID_INPUT);
        return result;
    }

    void save(const std::string &path) const {
        detail::check(rawpmc_report_save(report_.get(), path.c_str()));
    }

    friend std::ostream &operator<<(std::ostream &out, const Report &report) { return out << report.text(); }

private:
    std::shared_ptr<rawpmc_report> report_;
};

// Counters, and the last region that they measured.
class Metrics {
public:
    Metrics() : Metrics(Options()) {}
    explicit Metrics(const Options &options) {
        const rawpmc_options given = options.c_options();
        detail::check(rawpmc_metrics_open_with(&handle_, &given, sizeof given, empty_region));
    }

    Metrics(Metrics &&other) noexcept { std::swap(handle_, other.handle_); }
    Metrics &operator=(Metrics &&other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~Metrics() { rawpmc_metrics_close(handle_); }

    RAWPMC_INLINE void start() noexcept { rawpmc_metrics_start(handle_); }
    RAWPMC_INLINE void end() noexcept { rawpmc_metrics_end(handle_); }

    Value<uint64_t> get(const char *name) const {
        return Value<uint64_t>::from([&](uint64_t *out) { return rawpmc_metrics_get(handle_, name, out); });
    }

    Value<uint64_t> uncorrected(const char *name) const {
        return Value<uint64_t>::from(
            [&](uint64_t *out) { return rawpmc_metrics_uncorrected(handle_, name, out); });
    }

    Value<double> metric(const char *name) const {
        return Value<double>::from([&](double *out) { return rawpmc_metrics_metric(handle_, name, out); });
    }

    Value<double> joules(const char *domain) const {
        return Value<double>::from([&](double *out) { return rawpmc_metrics_joules(handle_, domain, out); });
    }

    std::string energy_caveat(const char *domain) const {
        return rawpmc_metrics_energy_caveat(handle_, domain);
    }

    std::string uncore_caveat(const char *name) const { return rawpmc_metrics_uncore_caveat(handle_, name); }

    rawpmc_verdict verdict() const noexcept { return rawpmc_metrics_verdict(handle_); }
    bool is_clean() const noexcept { return verdict() == RAWPMC_CLEAN; }
    std::string reason() const { return rawpmc_metrics_reason(handle_); }
    rawpmc_backend backend() const noexcept { return rawpmc_metrics_backend(handle_); }

    Report report(const char *name = "region") const {
        rawpmc_report *result = nullptr;
        detail::check(rawpmc_metrics_report(handle_, name, &result));
        return Report(result);
    }

    friend std::ostream &operator<<(std::ostream &out, const Metrics &metrics) {
        return out << metrics.report();
    }

private:
    friend class Scope;

    explicit Metrics(rawpmc_metrics *borrowed) noexcept : handle_(borrowed) {}

    static void empty_region(rawpmc_metrics *handle) {
        Metrics metrics(handle);
        metrics.start();
        metrics.end();
        RAWPMC_NO_TAIL_CALL();
        metrics.handle_ = nullptr;
    }

    rawpmc_metrics *handle_ = nullptr;
};

// Measures its own lifetime with `metrics`, which must outlive it.
class Scope {
public:
    RAWPMC_INLINE explicit Scope(Metrics &metrics) noexcept : handle_(metrics.handle_) {
        rawpmc_metrics_start(handle_);
    }
    RAWPMC_INLINE ~Scope() {
        rawpmc_metrics_end(handle_);
        RAWPMC_NO_TAIL_CALL();
    }
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;

private:
    rawpmc_metrics *handle_;
};

// Measures its own lifetime as one call of a named region. The name must outlive it.
class Region {
public:
    RAWPMC_INLINE explicit Region(const char *name) noexcept : name_(name) {
        rawpmc_region_start_with(name, empty_regions);
    }
    RAWPMC_INLINE ~Region() {
        rawpmc_region_stop_kept(&name_);
        RAWPMC_NO_TAIL_CALL();
    }
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;

private:
    friend class ProcessRegion;

    __attribute__((noinline)) static void two_regions() {
        const Region outer("outer");
        const Region inner("inner");
    }

    static void empty_regions(bool nested) {
        if (nested)
            return two_regions();
        const Region region("empty");
    }

    const char *name_;
};

// Declares that this thread's open regions do `amount` more of `unit`, as rawpmc_work does.
inline void work(const char *unit, uint64_t amount) noexcept { rawpmc_work(unit, amount); }

// As Region, but it counts all threads of the process.
class ProcessRegion {
public:
    RAWPMC_INLINE explicit ProcessRegion(const char *name) noexcept : name_(name) {
        rawpmc_process_region_start_with(name, Region::empty_regions);
    }
    RAWPMC_INLINE ~ProcessRegion() { rawpmc_region_stop_kept(&name_); }
    ProcessRegion(const ProcessRegion &) = delete;
    ProcessRegion &operator=(const ProcessRegion &) = delete;

private:
    const char *name_;
};

inline void configure_regions(const Options &options, const std::vector<unsigned> &cpus = {}) {
    const rawpmc_options given = options.c_options();
    detail::check(rawpmc_regions_configure(&given, cpus.data(), cpus.size()));
}

inline Report regions_report() {
    rawpmc_report *report = nullptr;
    detail::check(rawpmc_regions_report(&report));
    return Report(report);
}

inline void regions_reset() noexcept { rawpmc_regions_reset(); }

} // namespace rawpmc

#endif
