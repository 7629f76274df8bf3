// A replacement for every generation of PerfEvent.hpp, over librawpmc. C++11.
//
// Programs for any of the four compile with it. It prints as the maxi-k one does unless
// RAWPMC_PERFEVENT_DIALECT is defined as `early`, `classic` or `short`. A count that was not measured is NaN;
// with no counters at all there are no columns for them. Standard error says why, once.

#ifndef RAWPMC_COMPAT_PERFEVENT_HPP
#define RAWPMC_COMPAT_PERFEVENT_HPP

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <linux/perf_event.h>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utility>
#include <vector>

#include "../compat_support.h"
#include "perfevent/cells.hpp"

struct BenchmarkParameters : rawpmc_compat::Parameters {
    BenchmarkParameters(const std::string &name = "") {
        if (!name.empty())
            setParam("name", name);
    }
};

// Counts the constructing thread, and all that it spawns from then on. Copies share the counters.
struct PerfEvent : rawpmc_compat::Parameters {
    enum EventDomain : uint8_t { USER = 1, KERNEL = 2, HYPERVISOR = 4, ALL = 7 };

    friend EventDomain operator|(EventDomain left, EventDomain right) {
        return static_cast<EventDomain>(unsigned{left} | unsigned{right});
    }

    struct event {
        struct read_format {
            uint64_t value, time_enabled, time_running, id;
        };

        perf_event_attr pe;
        int fd = -1; // the library owns the descriptors
        // `data.value` is the region's count, already scaled, so both times are 1 if there is a count.
        read_format prev{}, data{};
        std::string name;

        event() { std::memset(&pe, 0, sizeof pe); }

        double readCounter() const {
            const auto increase = [this](uint64_t read_format::*field) {
                return static_cast<double>(data.*field - prev.*field);
            };
            return rawpmc_compat::ratio(increase(&read_format::value) * increase(&read_format::time_enabled),
                                        increase(&read_format::time_running));
        }

    private:
        friend struct PerfEvent;
        const rawpmc_metrics *handle_ = nullptr;
        size_t index_ = 0;
        std::string alias_; // its name in the other dialects
    };

    std::vector<event> events;
    std::vector<std::string> names;
    std::chrono::time_point<std::chrono::steady_clock> startTime, stopTime;
    // In the short dialect, whether the next block prints a heading.
    bool printHeader = true;

    PerfEvent() {
        using namespace rawpmc_compat;
        const uint64_t l1_misses = PERF_COUNT_HW_CACHE_L1D | PERF_COUNT_HW_CACHE_OP_READ << 8 |
                                   PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
        add("cycles", "cycle", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
        if (dialect != Dialect::as_early)
            add("kcycles", "kcycle", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, KERNEL);
        add("instructions", "instr", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);
        add("L1-misses", "L1-miss", PERF_TYPE_HW_CACHE, l1_misses);
        add("LLC-misses", "c-miss", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES);
        add("branch-misses", "br-miss", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES);
        add("task-clock", "task", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK);
        open_from(0);
        if (rawpmc_metrics_backend(handles_.back().get()) != RAWPMC_BACKEND_PERF) {
            events.clear();
            names.clear();
            handles_.clear();
        }
    }

    // Adds a column. It covers the threads that are spawned from now on.
    void registerCounter(const std::string &name, uint64_t type, uint64_t eventID, EventDomain domain = ALL) {
        add(name, name, type, eventID, domain);
        open_from(events.size() - 1);
    }

    void registerCounter(const std::string &name, uint64_t type, uint64_t eventID, bool exclude_user) {
        registerCounter(name, type, eventID, exclude_user ? KERNEL : ALL);
    }

    void startCounters() {
        for (const auto &handle : handles_)
            rawpmc_metrics_start(handle.get());
        startTime = std::chrono::steady_clock::now();
    }

    void stopCounters() {
        stopTime = std::chrono::steady_clock::now();
        for (const auto &handle : handles_)
            rawpmc_metrics_end(handle.get());
        for (const auto &handle : handles_)
            read_counts(handle.get());
    }

    // These two take an event's name in any dialect. For an unknown name they return null and -1.
    event *getEvent(const std::string &name) { return const_cast<event *>(find(name)); }
    double getCounter(const std::string &name) const { return find(name) ? count(name) : -1; }

    double sumCounters(const std::string &prefix) const {
        double sum = 0;
        for (const event &counter : events)
            sum += counter.name.compare(0, prefix.size(), prefix) == 0 ? counter.readCounter() : 0;
        return sum;
    }

    double getDuration() const { return std::chrono::duration<double>(stopTime - startTime).count(); }
    size_t getDurationMicros() const {
        return static_cast<size_t>(
            std::chrono::duration_cast<std::chrono::microseconds>(stopTime - startTime).count());
    }
    double getIPC() const { return rawpmc_compat::ratio(count("instructions"), count("cycles")); }
    double getCPUs() const { return rawpmc_compat::ratio(count("task-clock"), getDuration() * 1e9); }
    double getGHz() const { return rawpmc_compat::ratio(count("cycles"), count("task-clock")); }

    template <class T>
    static void printCounter(std::ostream &heading, std::ostream &data, const std::string &name,
                             const T &value, bool addComma = true) {
        rawpmc_compat::print_cell(heading, data, {name, rawpmc_compat::text(value)}, addComma);
    }

    template <class T>
    static void printCounterVertical(std::ostream &out, const std::string &name, const T &value, int width) {
        out << std::setw(width) << std::left << name << " : " << rawpmc_compat::text(value) << std::endl;
    }

    // With no counters, it prints the time.
    void printReport(std::ostream &out, uint64_t scale) const {
        std::stringstream heading, data;
        rawpmc_compat::print_cells(heading, data, events.empty() ? time_cells() : cells(scale), false);
        out << heading.str() << std::endl << data.str() << std::endl;
    }

    void printReport(std::ostream &heading, std::ostream &data, uint64_t scale) const {
        rawpmc_compat::print_cells(heading, data, cells(scale), false);
    }

    void printReportVertical(std::ostream &out, uint64_t scale) const {
        printReportVerticalUtil(out, scale);
        out << std::endl;
    }

    void printReportVerticalUtil(std::ostream &out, uint64_t scale) const {
        const rawpmc_compat::Cells rows = events.empty() ? time_cells() : cells(scale);
        size_t width = 0;
        for (const auto &row : rows)
            width = std::max(width, row.first.size());
        std::stringstream lines;
        for (const auto &row : rows)
            printCounterVertical(lines, row.first, row.second, static_cast<int>(width));
        out << lines.str() << std::flush;
    }

    // A block's member `e` is used as `e.f()` in some generations, and as `e->f()` in others.
    PerfEvent *operator->() { return this; }

private:
    friend struct PerfEventBlock;

    void add(const std::string &long_name, const std::string &short_name, uint64_t type, uint64_t config,
             EventDomain domain = ALL) {
        event counter;
        counter.name = rawpmc_compat::is_short ? short_name : long_name;
        counter.alias_ = rawpmc_compat::is_short ? long_name : short_name;
        counter.pe.size = sizeof counter.pe;
        counter.pe.type = static_cast<uint32_t>(type);
        counter.pe.config = config;
        counter.pe.inherit = 1;
        counter.pe.exclude_user = !(domain & USER);
        counter.pe.exclude_kernel = !(domain & KERNEL);
        events.push_back(counter);
        names.push_back(counter.name);
    }

    void read_counts(const rawpmc_metrics *handle) {
        rawpmc_compat_read(handle, counts_.data(), counts_.size());
        for (event &counter : events) {
            if (counter.handle_ != handle)
                continue;
            const uint64_t count = counts_[counter.index_];
            counter.data =
                count == RAWPMC_NO_COUNT ? event::read_format{} : event::read_format{count, 1, 1, 0};
        }
    }

    void open_from(size_t first) {
        std::vector<rawpmc_compat_event> wanted;
        for (size_t i = first; i < events.size(); i++) {
            const perf_event_attr &pe = events[i].pe;
            wanted.push_back(
                {pe.type, pe.config, (pe.exclude_user ? 0U : 1U) | (pe.exclude_kernel ? 0U : 2U)});
        }
        if (counts_.size() < wanted.size())
            counts_.resize(wanted.size());
        handles_.emplace_back(rawpmc_compat_open_with_children(wanted.data(), wanted.size()),
                              [](rawpmc_metrics *handle) { rawpmc_metrics_close(handle); });
        for (size_t i = first; i < events.size(); i++) {
            events[i].handle_ = handles_.back().get();
            events[i].index_ = i - first;
        }
    }

    const event *find(const std::string &name) const {
        for (const event &counter : events)
            if (counter.name == name || counter.alias_ == name)
                return &counter;
        return nullptr;
    }

    double count(const std::string &name) const {
        const event *counter = find(name);
        return counter ? counter->readCounter() : __builtin_nan("");
    }

    rawpmc_compat::Cells time_cells() const {
        using namespace rawpmc_compat;
        Cells result{{is_short ? "time" : "time sec", text(getDuration())}};
        if (dialect == Dialect::as_maxik)
            result.emplace_back("time_us", text(getDurationMicros()));
        return result;
    }

    rawpmc_compat::Cells cells(uint64_t scale) const {
        using namespace rawpmc_compat;
        Cells result;
        if (events.empty())
            return result;
        for (const event &counter : events)
            if (!is_short || counter.name != "task")
                result.emplace_back(counter.name,
                                    text(ratio(counter.readCounter(), static_cast<double>(scale))));
        result.emplace_back("scale", text(scale));
        result.emplace_back("IPC", text(getIPC()));
        result.emplace_back(is_short ? "CPU" : "CPUs", text(getCPUs()));
        result.emplace_back("GHz", text(getGHz()));
        return result;
    }

    std::vector<std::shared_ptr<rawpmc_metrics>> handles_;
    std::vector<uint64_t> counts_; // room for those of any one handle
};

typedef PerfEvent &PerfRef;

// Counts for its own lifetime, and then prints one row.
struct PerfEventBlock {
private:
    std::unique_ptr<PerfEvent> own_;

public:
    PerfEvent &e;
    uint64_t scale;
    BenchmarkParameters parameters;
    bool printHeader;
    // A program sets this after it has stopped the counters itself.
    bool stopped = false;

    PerfEventBlock(uint64_t divisor = 1, BenchmarkParameters params = {}, bool heading = true)
        : own_(new PerfEvent), e(*own_), scale(divisor), parameters(std::move(params)), printHeader(heading) {
        e.startCounters();
    }

    PerfEventBlock(PerfEvent &perf, uint64_t divisor = 1, BenchmarkParameters params = {},
                   bool heading = true)
        : e(perf), scale(divisor), parameters(std::move(params)), printHeader(heading) {
        e.startCounters();
    }

    // Before C++17, `auto block = PerfEventBlock(n)` needs this.
    PerfEventBlock(PerfEventBlock &&other) noexcept
        : own_(std::move(other.own_)), e(other.e), scale(other.scale),
          parameters(std::move(other.parameters)), printHeader(other.printHeader), stopped(other.stopped) {
        other.is_moved_ = true;
    }

    ~PerfEventBlock() {
        if (is_moved_)
            return;
        if (!stopped)
            e.stopCounters();
        std::stringstream heading, data;
        e.printParams(heading, data);
        parameters.printParams(heading, data);
        rawpmc_compat::print_cells(heading, data, e.time_cells(), true);
        e.printReport(heading, data, scale);
        if (printHeader && e.printHeader)
            std::cout << heading.str() << std::endl;
        if (rawpmc_compat::is_short)
            e.printHeader = false;
        std::cout << data.str() << std::endl;
    }

private:
    bool is_moved_ = false;
};

#endif
