// Puts rawpmc's events and metrics in the counters of a google/benchmark, for one iteration.
//
//     static void parse(benchmark::State &state) {
//         RAWPMC_COUNT(state)
//         for (auto _ : state)
//             benchmark::DoNotOptimize(std::atoi(text));
//     }
//
// The macro goes right before the loop, with no semicolon. Within the loop, `state` is a CountedState, which
// stops counting while the timing is paused.

#ifndef RAWPMC_GOOGLE_BENCHMARK_HPP
#define RAWPMC_GOOGLE_BENCHMARK_HPP

#include <mutex>
#include <set>

#include <benchmark/benchmark.h>

#include "../rawpmc.hpp"
#include "sum.h"

// Counts the default events, or those of RAWPMC_EVENTS, RAWPMC_GROUP and RAWPMC_METRICS.
#define RAWPMC_COUNT(state) RAWPMC_COUNT_WITH(state, ::rawpmc::Options())

#ifdef RAWPMC_DISABLE
#define RAWPMC_COUNT_WITH(state, options)
#else
// The same with a rawpmc::Options. The `for` runs once, and gives the name `state` its new meaning.
// clang-format off
#define RAWPMC_COUNT_WITH(state, options)                                                                    \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wshadow\"")                            \
    for (::rawpmc::CountedState rawpmc_counted(state, options), &state = rawpmc_counted; /* NOLINT */        \
         (state).enter_once();)                                                                              \
    _Pragma("GCC diagnostic pop")
// clang-format on

namespace rawpmc {
namespace detail {

// What the threads of the running benchmark have counted. google/benchmark would add their counters up, but
// then a ratio, or a count that only some threads have, would be wrong.
class SharedSum {
public:
    static SharedSum &instance() {
        static SharedSum shared;
        return shared;
    }

    rawpmc_sum *join() {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (threads_++ == 0) {
            sum_ = rawpmc_sum_new();
            iterations_ = 0;
        }
        return sum_;
    }

    // The loop begins with a barrier, so every thread has joined before one leaves. The last sets the
    // counters.
    void leave(benchmark::State &state) {
        const std::lock_guard<std::mutex> lock(mutex_);
        iterations_ += static_cast<uint64_t>(state.iterations());
        if (--threads_ > 0)
            return;
        if (!state.error_occurred())
            rawpmc_sum_read(sum_, iterations_, &state, set_counter, say_once);
        rawpmc_sum_free(sum_);
    }

private:
    static void set_counter(void *state, const char *name, double value) noexcept {
        static_cast<benchmark::State *>(state)->counters[name] = value;
    }

    static void say_once(void *, const char *line) noexcept {
        if (instance().said_.insert(line).second)
            fprintf(stderr, "rawpmc: %s\n", line);
    }

    std::mutex mutex_;
    rawpmc_sum *sum_ = nullptr;
    int threads_ = 0;
    uint64_t iterations_ = 0;
    std::set<std::string> said_;
};

} // namespace detail

// Stands in for a benchmark::State, and counts for as long as its timer runs.
class CountedState {
public:
    using Count = benchmark::IterationCount;

    class Iterator {
    public:
        struct __attribute__((unused)) Value {};

        RAWPMC_INLINE Iterator(CountedState *parent, Count left) : parent_(parent), left_(left) {}
        RAWPMC_INLINE Value operator*() const { return {}; }
        RAWPMC_INLINE void operator++() { --left_; }
        RAWPMC_INLINE bool operator!=(const Iterator &) const {
            if (__builtin_expect(left_ != 0, true))
                return true;
            return parent_->finish();
        }

    private:
        CountedState *parent_;
        Count left_;
    };

    // If the counters cannot be opened, the benchmark is skipped with the reason.
    CountedState(benchmark::State &state, const Options &options)
        : counters(state.counters), max_iterations(state.max_iterations), state_(state),
          sum_(detail::SharedSum::instance().join()) {
        const rawpmc_options given = options.c_options();
        skip_unless_ok(rawpmc_metrics_open_with(&handle_, &given, sizeof given, rawpmc_empty_region));
    }

    ~CountedState() {
        if (!has_begun_ && !state_.error_occurred())
            state_.SkipWithError("RAWPMC_COUNT must be followed by the loop, with no semicolon between them");
        rawpmc_metrics_close(handle_);
        detail::SharedSum::instance().leave(state_);
    }

    CountedState(const CountedState &) = delete;
    CountedState &operator=(const CountedState &) = delete;

    // For the macro. It is true only the first time.
    bool enter_once() noexcept { return entries_++ == 0; }

    RAWPMC_INLINE Iterator begin() {
        const Count count = begin_with(max_iterations) ? max_iterations : 0;
        return {this, count};
    }
    RAWPMC_INLINE Iterator end() { return {this, 0}; }

    RAWPMC_INLINE bool KeepRunning() { return KeepRunningBatch(1); }
    RAWPMC_INLINE bool KeepRunningBatch(Count count) {
        if (__builtin_expect(!has_begun_, false))
            return begin_with(count);
        if (__builtin_expect(state_.iterations() >= max_iterations, false))
            return finish();
        return state_.KeepRunningBatch(count);
    }

    RAWPMC_INLINE void PauseTiming() {
        rawpmc_metrics_end(handle_);
        state_.PauseTiming();
        add_stretch();
    }
    RAWPMC_INLINE void ResumeTiming() {
        state_.ResumeTiming();
        rawpmc_metrics_start(handle_);
    }

    void SkipWithError(const std::string &message) { state_.SkipWithError(message.c_str()); }
    void SetLabel(const std::string &label) { state_.SetLabel(label); }
    void SetIterationTime(double seconds) { state_.SetIterationTime(seconds); }
    void SetBytesProcessed(int64_t bytes) { state_.SetBytesProcessed(bytes); }
    void SetItemsProcessed(int64_t items) { state_.SetItemsProcessed(items); }
    void SetComplexityN(int64_t size) { state_.SetComplexityN(size); }
    RAWPMC_INLINE int64_t range(size_t index = 0) const { return state_.range(index); }
    RAWPMC_INLINE Count iterations() const { return state_.iterations(); }
    RAWPMC_INLINE int threads() const { return state_.threads(); }
    RAWPMC_INLINE int thread_index() const { return state_.thread_index(); }
    RAWPMC_INLINE bool error_occurred() const { return state_.error_occurred(); }

    // A pause through the state itself would be counted, so only a constant one is had without asking.
    operator const benchmark::State &() const noexcept { return state_; }
    benchmark::State &uncounted() noexcept { return state_; }

    benchmark::UserCounters &counters;
    const Count max_iterations;

private:
    // The first batch waits for the other threads, and starts the timer.
    RAWPMC_INLINE bool begin_with(Count batch) {
        has_begun_ = true;
        if (!state_.KeepRunningBatch(batch))
            return false;
        rawpmc_metrics_start(handle_);
        return true;
    }

    // With no iteration left, KeepRunning stops the timer and waits for the other threads.
    RAWPMC_INLINE bool finish() {
        rawpmc_metrics_end(handle_);
        state_.KeepRunning();
        add_stretch();
        return false;
    }

    // This takes a lock and may build a report, so it must run while the timer does not.
    __attribute__((noinline)) void add_stretch() {
        if (!state_.error_occurred())
            skip_unless_ok(rawpmc_sum_add(sum_, handle_));
    }

    void skip_unless_ok(rawpmc_status status) {
        if (status != RAWPMC_OK)
            state_.SkipWithError(rawpmc_error_message());
    }

    benchmark::State &state_;
    rawpmc_sum *sum_;
    rawpmc_metrics *handle_ = nullptr;
    int entries_ = 0;
    bool has_begun_ = false;
};

} // namespace rawpmc
#endif

#endif
