// rawpmc.hpp, on the clock back end.

#include <sstream>
#include <thread>

#include <rawpmc.hpp>

#include "check.h"

template <class Action>
static rawpmc_status status_thrown_by(Action action) {
    try {
        action();
    } catch (const rawpmc::Error &error) {
        CHECK(error.status() != RAWPMC_IO_ERROR || error.code() == "io");
        return error.status();
    }
    return RAWPMC_OK;
}

static void guards_end_their_regions_when_an_exception_passes() {
    rawpmc::Metrics metrics(rawpmc::Options().events("page-faults").events("cycles").lenient());
    const auto read_too_early = [&] {
        RAWPMC_REGION("outer");
        RAWPMC_REGION("inner");
        const rawpmc::Scope scope(metrics);
        metrics.get("time").value();
    };
    CHECK(status_thrown_by(read_too_early) == RAWPMC_ABSENT);

    const rawpmc::Metrics moved(std::move(metrics));
    CHECK(moved.verdict() > RAWPMC_UNCHECKED && moved.get("page-faults") && moved.get("tsc").value() > 0);
    const auto cycles = moved.get("cycles");
    CHECK(!cycles && cycles.value_or(7) == 7 && cycles.reason().find("no counters") != std::string::npos);
    CHECK(cycles.code() == "unavailable" && moved.get("never asked for").code() == "not-measured");
    std::ostringstream text;
    text << cycles << '\n' << moved;
    CHECK(text.str().find("absent\nPerformance Event") == 0);

    const rawpmc::Report report = rawpmc::regions_report();
    CHECK((report.regions() == std::vector<std::string>{"outer", "outer > inner"}));
    CHECK(report.calls("outer > inner").value() == 1 && report.events("outer").back() == "tsc");
    CHECK(status_thrown_by([&] { report.save("missing/report.json"); }) == RAWPMC_IO_ERROR);
}

static void a_team_has_a_sum_inside_a_region_of_all_threads() {
    const auto work = [] {
        RAWPMC_REGION("work");
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    };
    {
        RAWPMC_PROCESS_REGION("solve");
        std::thread worker(work);
        work();
        worker.join();
    }
    const rawpmc::Report report = rawpmc::regions_report();
    CHECK(report.calls("solve").value() == 1 && report.calls("work").value() == 2);
    CHECK(report.imbalance("work", "time").value() >= 1 && !report.imbalance("solve", "time"));
    CHECK(report.text().find("solve: 1 call, all threads") != std::string::npos);
}

int main() {
    guards_end_their_regions_when_an_exception_passes();
    a_team_has_a_sum_inside_a_region_of_all_threads();
    CHECK(status_thrown_by([] { rawpmc::Metrics(rawpmc::Options().pin(8191)).start(); }) ==
          RAWPMC_UNAVAILABLE);
}
