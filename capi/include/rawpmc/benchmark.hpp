// rawpmc's benchmarks for C++11, over benchmark.h, which documents each call.
//
//     std::cout << rawpmc::Benchmark([&] { return std::accumulate(data.begin(), data.end(), 0); });
//
//     rawpmc::Rows rows;
//     for (int threads : {1, 2}) {
//         auto row = rows.row(data.size(), {{"name", "sum"}, {"threads", threads}});
//         sum(data, threads);
//     }

#ifndef RAWPMC_BENCHMARK_HPP
#define RAWPMC_BENCHMARK_HPP

#include <exception>
#include <sstream>
#include <type_traits>

#include "../rawpmc.hpp"
#include "benchmark.h"

namespace rawpmc {

// Makes the compiler compute `value`.
template <class T>
RAWPMC_INLINE void keep(const T &value) {
    __asm__ __volatile__("" : : "r,m"(value) : "memory");
}

// Also makes it forget what it knows of `value`, so that it cannot work with it ahead of the loop.
template <class T>
RAWPMC_INLINE T &opaque(T &value) {
    __asm__ __volatile__("" : "+m"(value) : : "memory");
    return value;
}

namespace detail {

// Runs the samples of a callable. No exception may pass through the library, so one is kept until that has
// returned, and the remaining samples are empty.
template <class Work>
class Sampling {
public:
    explicit Sampling(Work &work) : work_(work) {}

    static void work(rawpmc_metrics *metrics, void *context, uint64_t iterations) noexcept {
        Sampling &self = *static_cast<Sampling *>(context);
#ifdef __cpp_exceptions
        try {
            if (!self.thrown_)
                return sample(metrics, self.work_, iterations);
        } catch (...) {
            self.thrown_ = std::current_exception();
        }
        nothing(metrics, context, iterations);
#else
        sample(metrics, self.work_, iterations);
#endif
    }

    static void nothing(rawpmc_metrics *metrics, void *, uint64_t iterations) noexcept {
        auto empty = [] {};
        sample(metrics, empty, iterations);
    }

    void rethrow() const {
        if (thrown_)
            std::rethrow_exception(thrown_);
    }

private:
    template <class Callable>
    __attribute__((noinline)) static void sample(rawpmc_metrics *metrics, Callable &callable,
                                                 uint64_t iterations) {
        RAWPMC_SAMPLE(metrics, iterations, call(callable, std::is_void<decltype(callable())>()));
    }

    template <class Callable>
    static RAWPMC_INLINE void call(Callable &callable, std::true_type /* returns nothing */) {
        callable();
    }

    template <class Callable>
    static RAWPMC_INLINE void call(Callable &callable, std::false_type /* returns nothing */) {
        keep(callable());
    }

    Work &work_;
    std::exception_ptr thrown_;
};

inline int exceptions_in_flight() noexcept {
#ifdef __cpp_lib_uncaught_exceptions
    return std::uncaught_exceptions();
#else
    return std::uncaught_exception();
#endif
}

} // namespace detail

// The figures of one iteration. Copies share them.
class Benchmark {
public:
    // Runs the benchmark. What `work` returns is kept from the optimiser, and what it throws is thrown on.
    // `elements` is how many things one call works on.
    template <class Work, class = decltype(std::declval<Work &>()())>
    explicit Benchmark(Work work, const Options &options = Options(), uint64_t elements = 0) {
        using Sampling = detail::Sampling<Work>;
        Sampling sampling(work);
        const rawpmc_options given = options.c_options();
        rawpmc_benchmark *result = nullptr;
        const rawpmc_status status = rawpmc_benchmark_run_with(&result, &given, sizeof given, Sampling::work,
                                                               Sampling::nothing, &sampling, elements);
        result_.reset(result, [](rawpmc_benchmark *it) { rawpmc_benchmark_free(it); });
        sampling.rethrow();
        detail::check(status);
    }

    Value<double> get(const char *name) const {
        return Value<double>::from(
            [&](double *out) { return rawpmc_benchmark_get(result_.get(), name, out); });
    }

    Value<double> per_element(const char *name) const {
        return Value<double>::from(
            [&](double *out) { return rawpmc_benchmark_per_element(result_.get(), name, out); });
    }

    Value<double> metric(const char *name) const {
        return Value<double>::from(
            [&](double *out) { return rawpmc_benchmark_metric(result_.get(), name, out); });
    }

    rawpmc_verdict verdict() const noexcept { return rawpmc_benchmark_verdict(result_.get()); }

    Report report(const char *name = "benchmark") const {
        rawpmc_report *report = nullptr;
        detail::check(rawpmc_benchmark_report(result_.get(), name, &report));
        return Report(report);
    }

    friend std::ostream &operator<<(std::ostream &out, const Benchmark &benchmark) {
        const char *table = rawpmc_benchmark_text(benchmark.result_.get());
        if (!table)
            detail::check(RAWPMC_INVALID_INPUT);
        return out << table;
    }

private:
    std::shared_ptr<rawpmc_benchmark> result_;
};

// A column of a row. Its value is anything that can be written to a stream.
class Parameter {
public:
    template <class T>
    Parameter(std::string name, const T &value) : name_(std::move(name)) {
        std::ostringstream text;
        text << value;
        value_ = text.str();
    }

private:
    friend class Row;
    std::string name_, value_;
};

// A block that is being measured. Its row is printed when it is destroyed, unless an exception cut it short.
class Row {
public:
    Row(Row &&other) noexcept
        : rows_(other.rows_), scale_(other.scale_), parameters_(std::move(other.parameters_)),
          cells_(std::move(other.cells_)), exceptions_(other.exceptions_) {
        other.rows_ = nullptr;
    }

    ~Row() {
        if (!rows_ || detail::exceptions_in_flight() > exceptions_)
            return;
        if (rawpmc_rows_end(rows_, scale_, cells_.data(), cells_.size()) != RAWPMC_OK)
            fprintf(stderr, "rawpmc: error: %s\n", rawpmc_error_message());
    }

    // For a block that learns only as it runs how many operations it has.
    void set_scale(uint64_t scale) noexcept { scale_ = scale; }

private:
    friend class Rows;

    Row(rawpmc_rows *rows, uint64_t scale, std::vector<Parameter> parameters)
        : rows_(rows), scale_(scale), parameters_(std::move(parameters)) {
        for (const Parameter &parameter : parameters_)
            cells_.push_back({parameter.name_.c_str(), parameter.value_.c_str()});
        detail::check(rawpmc_rows_start(rows_));
    }

    rawpmc_rows *rows_;
    uint64_t scale_;
    std::vector<Parameter> parameters_;
    // These point into `parameters_`, whose elements stay in place when it is moved.
    std::vector<rawpmc_parameter> cells_;
    int exceptions_ = detail::exceptions_in_flight();
};

// Prints a row for each block. It counts this thread, and all that it starts from now on.
class Rows {
public:
    explicit Rows(const Options &options = Options(), FILE *stream = stdout) {
        const rawpmc_options given = options.c_options();
        detail::check(rawpmc_rows_open(&handle_, &given, stream));
    }
    ~Rows() { rawpmc_rows_close(handle_); }
    Rows(const Rows &) = delete;
    Rows &operator=(const Rows &) = delete;

    // Begins a block of `scale` operations, which lasts for as long as the result does.
    __attribute__((warn_unused_result)) Row row(uint64_t scale, std::vector<Parameter> parameters = {}) {
        return Row(handle_, scale, std::move(parameters));
    }

private:
    rawpmc_rows *handle_ = nullptr;
};

} // namespace rawpmc

#endif
