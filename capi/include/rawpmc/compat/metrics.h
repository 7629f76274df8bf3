// A replacement for the metrics.h of pmu-metrics, over librawpmc. C++11.
//
// The rows are the events that `rawpmc setup` programmed. A count that was not measured is RAWPMC_NO_COUNT
// in `metrics` and `n/a` in the table, and standard error says why, once.

#ifndef RAWPMC_COMPAT_METRICS_H
#define RAWPMC_COMPAT_METRICS_H

#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <pthread.h>
#include <string>
#include <sys/time.h>
#include <sys/types.h>
#include <time.h>
#include <utility>
#include <vector>

#include "../compat_support.h"

// If the program defines this as 0, only the time is measured.
#ifndef _COLLECT_PMU_METRICS_
#define _COLLECT_PMU_METRICS_ 1
#endif

typedef std::pair<unsigned long, std::string> event_name_pair_t;

// The original header's table of labels, which programs may read. The codes are Skylake's.
static const event_name_pair_t event_names_map[] = {
    {0x003C, "Core Cycles"},
    {0x013C, "TSC Reference Cycles"},
    {0x00C0, "Instructions Retired"},
    {0x4F2E, "LLC (L3) References"},
    {0x412E, "LLC (L3) Misses"},
    {0x00C4, "Branch Instructions Retired"},
    {0x00C5, "Branch Mispredictions Retired"},
    {0x3F24, "L2 Misses"},
    {0xFF24, "L1 Misses (L2 References)"},
    {0x0108, "DTLB Misses"},
    {0x2008, "DTLB Misses Hit STLB"},
    {0x0185, "ITLB Misses"},
    {0x2085, "ITLB Misses Hit STLB"},
    {0x015E, "Reservoir Station Empty Cycles"},
    {0x81D0, "Retired Memory Load Instructions"},
    {0x01D1, "Retired Memory Load Instructions Hit L1"},
    {0x02D1, "Retired Memory Load Instructions Hit L2"},
    {0x04D1, "Retired Memory Load Instructions Hit L3"},
    {0x82D0, "Retired Memory Store Instructions"},
};
static const int num_events = sizeof event_names_map / sizeof *event_names_map;

namespace rawpmc_compat {

inline std::map<unsigned long, std::string> &labels_by_code() {
    static std::map<unsigned long, std::string> labels(event_names_map, event_names_map + num_events);
    return labels;
}

// A template, so that C++11 can define these members in a header.
template <class = void>
struct Rows {
    static unsigned long *pmu_ids;
    static unsigned long *event_ids;

protected:
    struct Table {
        std::vector<std::string> labels;
        std::vector<unsigned long> codes, selectors;

        Table() {
            for (rawpmc_compat_row row; (row = rawpmc_compat_set_up_row(labels.size())).label;) {
                labels.emplace_back(row.label);
                codes.push_back(row.code);
                selectors.push_back(row.selector);
                labels_by_code()[row.code] = row.label;
            }
            event_ids = codes.data();
            pmu_ids = selectors.data();
        }
    };

    // The table is never destroyed, since the destructor of a global may print.
    static const Table &table() {
        static const Table *const rows = new Table;
        return *rows;
    }
};
template <class T>
unsigned long *Rows<T>::pmu_ids = nullptr;
template <class T>
unsigned long *Rows<T>::event_ids = nullptr;

inline void empty_region(rawpmc_metrics *handle);

// A borrowed handle, which its copies share. Unlike a shared_ptr, it allocates nothing.
class Lease {
public:
    Lease() = default;
    Lease(const Lease &other) : handle_(other.handle_) { rawpmc_compat_share(handle_); }
    Lease &operator=(Lease other) {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~Lease() { reset(); }

    rawpmc_metrics *get() const { return handle_; }
    void reset(rawpmc_metrics *borrowed = nullptr) {
        if (handle_)
            rawpmc_compat_give_back(handle_);
        handle_ = borrowed;
    }

private:
    rawpmc_metrics *handle_ = nullptr;
};

} // namespace rawpmc_compat

// Once a Metrics has been made, this also has the label of each of `event_ids`.
__attribute__((unused)) static std::map<unsigned long, std::string> &event_names_map_copy =
    rawpmc_compat::labels_by_code();

inline unsigned long getTimeDiff(timespec start, timespec end) {
    return static_cast<unsigned long>((end.tv_sec - start.tv_sec) * 1000000000L +
                                      (end.tv_nsec - start.tv_nsec));
}

struct Metrics : rawpmc_compat::Rows<> {
    timespec startTime{}, endTime{};
    unsigned long timeElapsedns = 0;
    int n = 0;
    unsigned long *metrics = nullptr;
    // Empty unless they were given to the constructor.
    std::vector<std::string> names;

    // Neither constructor touches the hardware.
    Metrics() : Metrics(std::vector<std::string>()) {}
    Metrics(std::vector<std::string> events) : names(std::move(events)) {
        const size_t rows = table().labels.size();
        counts_.assign(names.empty() ? rows : names.size(), RAWPMC_NO_COUNT);
        n = static_cast<int>(counts_.size());
        metrics = counts_.data();
        events_.reserve(names.size());
    }

    // A copy has counts of its own.
    Metrics(const Metrics &other) { *this = other; }
    Metrics &operator=(const Metrics &other) {
        if (this == &other)
            return *this;
        startTime = other.startTime;
        endTime = other.endTime;
        timeElapsedns = other.timeElapsedns;
        n = other.n;
        names = other.names;
        counts_ = other.counts_;
        metrics = counts_.data();
        events_.reserve(names.size());
        lease_ = other.lease_;
        handle_ = other.handle_;
        return *this;
    }

private:
    friend void getMetricsStart(Metrics &);
    friend void getMetricsEnd(Metrics &);
    friend void printMetrics(Metrics &);
    friend void rawpmc_compat::empty_region(rawpmc_metrics *);

    __attribute__((noinline)) void before() {
        counts_.assign(counts_.size(), RAWPMC_NO_COUNT);
        // A handle with no lease is one that the library is calibrating, and must be kept.
        if (_COLLECT_PMU_METRICS_ && (!handle_ || lease_.get())) {
            events_.clear();
            for (const std::string &name : names)
                events_.push_back(name.c_str());
            lease_.reset();
            handle_ = rawpmc_compat_borrow(events_.data(), events_.size(), rawpmc_compat::empty_region);
            lease_.reset(handle_);
        }
        clock_gettime(CLOCK_MONOTONIC, &startTime);
    }

    __attribute__((noinline)) void after() {
        clock_gettime(CLOCK_MONOTONIC, &endTime);
        timeElapsedns = getTimeDiff(startTime, endTime);
        rawpmc_compat_read(lease_.get(), counts_.data(), counts_.size());
        lease_.reset();
        handle_ = nullptr;
    }

    std::vector<unsigned long> counts_;
    std::vector<const char *> events_; // `names`, as the library takes them
    // Held from the start of a region to its end. A copy made meanwhile can end the region too.
    rawpmc_compat::Lease lease_;
    rawpmc_metrics *handle_ = nullptr;
};

RAWPMC_INLINE void getMetricsStart(Metrics &m) {
    m.before();
    rawpmc_metrics_start(m.handle_);
}

RAWPMC_INLINE void getMetricsEnd(Metrics &m) {
    rawpmc_metrics_end(m.handle_);
    m.after();
}

inline void rawpmc_compat::empty_region(rawpmc_metrics *handle) {
    Metrics m;
    m.handle_ = handle;
    getMetricsStart(m);
    getMetricsEnd(m);
}

inline void printMetrics(Metrics &m) {
    const auto print = [](const std::string &label, const std::string &count) {
        // A space follows even a long label, since scripts split the line there.
        std::cout << std::left << std::setw(40) << label + ' ' << std::setw(25) << count << std::endl;
    };
    std::cout << "Total time elapsed (ns): " << m.timeElapsedns << "\n--\n";
    print("Performance Event", "Count");
    const std::vector<std::string> &labels = m.names.empty() ? Metrics::table().labels : m.names;
    for (size_t row = 0; row < labels.size() && static_cast<int>(row) < m.n; row++)
        print(labels[row], m.metrics[row] == RAWPMC_NO_COUNT ? "n/a" : std::to_string(m.metrics[row]));
}

// <x86intrin.h> has a macro of this name, which makes no check. Include that header before this one.
#undef _rdpmc

namespace rawpmc_compat {

// While its handle is open, the process may execute rdpmc. A forked child must open its own.
struct rdpmc_access {
    std::shared_ptr<rawpmc_metrics> handle;
    bool is_current = false;
    bool is_allowed = false;

    static rdpmc_access &of_this_thread() {
        static thread_local rdpmc_access access;
        return access;
    }

    void renew() {
        static const int forgets_on_fork =
            pthread_atfork(nullptr, nullptr, [] { of_this_thread().is_current = false; });
        handle.reset(rawpmc_compat_borrow(nullptr, 0, empty_region),
                     [](rawpmc_metrics *open) { rawpmc_metrics_close(open); });
        is_allowed = forgets_on_fork == 0 && rawpmc_compat_allows_rdpmc(handle.get());
        is_current = true;
    }
};

} // namespace rawpmc_compat

// Returns RAWPMC_NO_COUNT unless, at its first call of this, the thread was pinned to a CPU that is set up.
inline unsigned long _rdpmc(unsigned long id) {
    rawpmc_compat::rdpmc_access &access = rawpmc_compat::rdpmc_access::of_this_thread();
    if (!access.is_current) {
        access.renew();
    }
    return access.is_allowed && id != RAWPMC_NO_COUNT ? __builtin_ia32_rdpmc(static_cast<int>(id))
                                                      : RAWPMC_NO_COUNT;
}

#endif
